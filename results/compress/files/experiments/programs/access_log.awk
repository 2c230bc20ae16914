# Prints `lines` lines of a made-up web server log. Its own generator makes them the same under every awk.
function draw(bound) {
    state = state * 16807 % 2147483647
    return state % bound
}

BEGIN {
    state = 1
    count = split("index.html docs/start.html docs/api.html style.css logo.svg search api/items", paths, " ")
    for (line = 0; line < lines; line++) {
        clock += draw(3)
        client = draw(40) + 1
        path = paths[draw(count) + 1]
        status = draw(20) ? 200 : 404
        printf "192.0.2.%d [%d] \"GET /%s HTTP/1.1\" %d %d\n", client, clock, path, status, draw(9000)
    }
}
