package main

import (
	"io"
	"net"
)

// hostB is the address that start_ip gives it, in its own network namespace.
const hostB = "192.0.2.2:5001"

type tcpChannel struct {
	net.Conn
	listener net.Listener
}

func openTCP(isDialler bool) (c *tcpChannel, err error) {
	c = new(tcpChannel)
	if isDialler {
		c.Conn, err = net.Dial("tcp", hostB)
	} else {
		c.listener, err = net.Listen("tcp", hostB)
	}
	return c, err
}

func (c *tcpChannel) send(message []byte) error {
	_, err := c.Write(message)
	return err
}

// receive accepts the connection with the first message.
func (c *tcpChannel) receive(message []byte) (err error) {
	if c.Conn == nil {
		if c.Conn, err = c.listener.Accept(); err != nil {
			return err
		}
	}
	_, err = io.ReadFull(c, message)
	return err
}

// The kernel's buffers keep a stream moving, so a message is written as it begins and read as it finishes.
func (c *tcpChannel) begin(_ int, isSender bool, message []byte) error {
	if isSender {
		return c.send(message)
	}
	return nil
}

func (c *tcpChannel) finish(_ int, isSender bool, message []byte) error {
	if isSender {
		return nil
	}
	return c.receive(message)
}

// close leaves the sockets to the end of the process.
func (c *tcpChannel) close() {}
