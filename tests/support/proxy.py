"""An HTTP proxy on loopback that leads to one loopback port, whatever a request names."""

import contextlib
import select
import socket
import socketserver
import threading


@contextlib.contextmanager
def proxy_to(port, *, refuse=None):
    """Yields the proxy: `.url`, and `.heads`, the head of each connection's first request."""
    heads = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            data = b""
            while b"\r\n\r\n" not in data:
                if not (more := self.request.recv(65536)):
                    return
                data += more
            heads.append(data.partition(b"\r\n\r\n")[0].decode("latin-1"))
            if refuse:
                self.request.sendall(b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % refuse)
                return
            with socket.create_connection(("127.0.0.1", port)) as server:
                if data.startswith(b"CONNECT"):
                    self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    server.sendall(data)
                _pipe(self.request, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        proxy.url, proxy.heads = f"http://127.0.0.1:{proxy.server_address[1]}", heads
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def _pipe(one, other):
    with contextlib.suppress(ConnectionError):
        while ready := select.select([one, other], [], [], 30)[0]:
            if not (data := ready[0].recv(65536)):
                return
            (other if ready[0] is one else one).sendall(data)
