package settings

import (
	"errors"

	"odl/fabric/internal/wire"
)

func (s *Settings) parseZeroCopy(text string) error {
	switch text {
	case "on", "auto", "yes", "1", "receive":
		s.Way = wire.DirectReceive
	case "send":
		s.Way = wire.DirectSend
	case "place":
		s.Way = wire.Placed
	case "off", "no", "0":
		s.NoGrants = true
	default:
		return errors.New("takes on, send, place or off")
	}
	return nil
}
