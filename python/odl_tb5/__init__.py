"""Send and receive buffers, such as NumPy arrays, over Thunderbolt cables.

    with odl_tb5.listen(":7000") as listener, listener.accept() as peer:
        peer.receive_into(array)

    with odl_tb5.dial("left:7000") as peer:
        peer.send(array)

The other end may also be a Go program that uses package odl. odl_tb5.bridge has
the tensor store's client. The manual's page python.md lists the limits.
"""

from odl_tb5._connection import Connection, Listener, dial, listen

__all__ = ["Connection", "Listener", "dial", "listen"]
