// Allocates from the C heap, first in interpreted functions and then in compiled ones. It waits as case.h does.
const fs = require("fs");

function makeBuffer() {
    return Buffer.allocUnsafeSlow(20008);
}

function serve() {
    let bytes = 0;
    for (let i = 0; i < 5000; i++) bytes += makeBuffer().length;
    return bytes;
}

function wait(line) {
    fs.writeSync(1, line);
    fs.readSync(0, Buffer.alloc(1));
}

wait("ready\n");
serve();
wait("done\n");
