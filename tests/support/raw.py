"""A request that a test sends by halves."""


def begin(haul, method, route, length, first, headers=()):
    """The open socket, after the head of a request for `length` bytes and the `first` of them."""
    lines = [f"{method} {route} HTTP/1.1", "Host: localhost", f"Content-Length: {length}"]
    lines += [f"{name}: {value}" for name, value in dict(headers).items()]
    connection = haul.connect()
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + first)
    return connection
