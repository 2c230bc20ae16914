//! The strided layout of a batch of transforms in an array.

use serde::{Deserialize, Serialize};

use super::product;

/// If a layout's dimensions interleave, finding an overlap means listing every offset. That is done up to this size.
const MAX_SEARCHED_ELEMENTS: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Dimension {
    pub count: u64,
    /// The distance between neighbours along this dimension, in elements, which are real or complex numbers.
    pub stride: u64,
}

/// Where each element lies: its offset is the sum of its indices times their dimensions' strides.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The batch, then the transform's dimensions.
    pub dimensions: Vec<Dimension>,
    pub is_complex: bool,
}

impl Layout {
    /// `strides` has a stride for each extent, or only that of the last dimension. In the second case the others follow
    /// from packing rows that have room for `row` elements. Without a `distance`, transforms are packed too.
    pub fn new(
        batch: u64,
        extents: &[u64],
        row: u64,
        strides: &[u64],
        distance: Option<u64>,
        is_complex: bool,
    ) -> Self {
        let padded: Vec<u64> = extents[..extents.len() - 1].iter().copied().chain([row]).collect();
        let stride = |axis: usize| match strides {
            [last] => product(padded[axis + 1..].iter().copied().chain([*last])),
            all => all[axis],
        };
        let packed = (0..extents.len()).map(|axis| stride(axis).saturating_mul(padded[axis])).max().unwrap_or(1);
        let axes = extents.iter().enumerate().map(|(axis, count)| Dimension { count: *count, stride: stride(axis) });
        let batch = Dimension { count: batch, stride: distance.unwrap_or(packed) };
        Self { dimensions: [batch].into_iter().chain(axes).collect(), is_complex }
    }

    /// The floating-point numbers in an element: 2 if it is complex, and otherwise 1.
    pub fn numbers_per_element(&self) -> u64 {
        1 + u64::from(self.is_complex)
    }

    pub fn elements(&self) -> u64 {
        product(self.dimensions.iter().map(|dimension| dimension.count))
    }

    /// The floating-point numbers from the start of the first element to the end of the last.
    pub fn span(&self) -> u64 {
        let reach = self.dimensions.iter().map(|dimension| (dimension.count - 1).saturating_mul(dimension.stride));
        reach.fold(1, u64::saturating_add).saturating_mul(self.numbers_per_element())
    }

    /// The offset of every element, the last dimension varying fastest.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + '_ {
        self.lines(self.dimensions.len() - 1).flat_map(|start| {
            let last = self.dimensions[self.dimensions.len() - 1];
            (0..last.count as usize).map(move |index| start + index * last.stride as usize)
        })
    }

    /// The offset of the first element of each line along a dimension.
    pub fn lines(&self, along: usize) -> impl Iterator<Item = usize> + '_ {
        (0..self.elements() / self.dimensions[along].count).map(move |mut line| {
            let others = self.dimensions.iter().enumerate().rev().filter(|(index, _)| *index != along);
            others.fold(0, |offset, (_, dimension)| {
                let index = line % dimension.count;
                line /= dimension.count;
                offset + (index * dimension.stride) as usize
            })
        })
    }

    /// Whether its elements are contiguous and in row-major order.
    pub fn is_packed(&self) -> bool {
        let mut inner = 1_u64;
        self.dimensions.iter().rev().all(|dimension| {
            let fits = dimension.count == 1 || dimension.stride == inner;
            inner = inner.saturating_mul(dimension.count);
            fits
        })
    }

    /// Whether two elements have the same offset. A layout that is too large to search counts as overlapping, unless
    /// each stride exceeds everything that the smaller strides reach.
    pub fn overlaps(&self) -> bool {
        let mut sorted: Vec<Dimension> = self.dimensions.iter().copied().filter(|it| it.count > 1).collect();
        sorted.sort_by_key(|dimension| dimension.stride);
        let mut reach = 0_u64;
        let nests = sorted.iter().all(|dimension| {
            let fits = dimension.stride > reach || dimension.stride == u64::MAX;
            reach = reach.saturating_add((dimension.count - 1).saturating_mul(dimension.stride));
            fits
        });
        if nests || self.elements() > MAX_SEARCHED_ELEMENTS || self.span() == u64::MAX {
            return !nests;
        }
        let mut offsets: Vec<usize> = self.offsets().collect();
        offsets.sort_unstable();
        offsets.windows(2).any(|pair| pair[0] == pair[1])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_layouts_are_not_mistaken_for_overlapping_ones() {
        let overlaps =
            |batch, strides: &[u64], distance| Layout::new(batch, &[3], 3, strides, distance, true).overlaps();
        assert!(!overlaps(4, &[2], None) && !overlaps(4, &[4], Some(1)) && !overlaps(2, &[2], Some(3)));
        assert!(overlaps(4, &[1], Some(2)) && overlaps(4, &[3], Some(1)) && overlaps(3, &[2], Some(4)));
        assert!(overlaps(1, &[0], None) && overlaps(2, &[1], Some(0)) && !overlaps(1, &[1], Some(0)));
    }

    #[test]
    fn offsets_follow_strides_and_padded_rows() {
        let layout = Layout::new(2, &[2, 2], 3, &[2], None, false);
        assert_eq!(layout.offsets().collect::<Vec<_>>(), [0, 2, 6, 8, 12, 14, 18, 20]);
        assert_eq!((layout.span(), layout.is_packed()), (21, false));
    }
}
