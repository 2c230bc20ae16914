/* A device-to-device copy of the three fields, with the widest loads (float4). */
__global__ void copy(const float4 *h, const float4 *hu, const float4 *hv, float4 *h_next, float4 *hu_next, float4 *hv_next) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    h_next[i] = h[i], hu_next[i] = hu[i], hv_next[i] = hv[i];
}
