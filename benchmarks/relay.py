"""A TCP relay that adds a round trip's delay to each connection and request, for kernels that lack `tc netem`.

python -m benchmarks.relay HOST PORT TARGET_PORT SECONDS
"""

import os
import socket
import sys
import threading
import time
from contextlib import suppress


def requests(source, target, seconds):
    time.sleep(seconds)  # the handshake
    with suppress(OSError):
        while data := source.recv(2**20):
            time.sleep(seconds)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def relay(client, target_address, seconds):
    """Pass answers on within the kernel, so that the relay takes next to no processor time."""
    out, into = os.pipe()
    with suppress(OSError), client, socket.create_connection(target_address) as server:
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=requests, args=(client, server, seconds), daemon=True).start()
        while left := os.splice(server.fileno(), into, 2**20):
            while left:
                left -= os.splice(out, client.fileno(), left)
        client.shutdown(socket.SHUT_RDWR)
    os.close(out)
    os.close(into)


def main(host, port, target_port, seconds):
    with socket.create_server((host, int(port)), backlog=512) as listener:
        while True:
            arguments = listener.accept()[0], (host, int(target_port)), float(seconds)
            threading.Thread(target=relay, args=arguments, daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
