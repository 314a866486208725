package usb4

import "strings"

type controllerCounters struct {
	registerReads, registerWrites       uint64
	txInterrupts, rxInterrupts          uint64
	controlInterrupts, lostInterrupts   uint64
	dmaReadBytes, dmaWriteBytes         uint64
	watchedReadBytes, watchedWriteBytes uint64
	txFrames, rxFrames                  uint64
	controlPackets                      uint64
	misuses                             uint64
}

type cableCounters struct {
	frames, bytes               uint64
	lost, duplicated, crcErrors uint64
	noBuffer, noPath, stalls    uint64
}

// Counters returns the counters of a controller, by its name, or of a cable, as "cable0".
func (n *Network) Counters(name string) (map[string]uint64, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if strings.HasPrefix(name, "cable") {
		cable, err := n.cable(name)
		if err != nil {
			return nil, err
		}
		return cable.counters.byName(), nil
	}
	c, err := n.controller(name)
	if err != nil {
		return nil, err
	}
	counters := c.counters.byName()
	counters["rings"], counters["paths"] = c.runningRings(), c.enabledPaths()
	return counters, nil
}

func (k *controllerCounters) byName() map[string]uint64 {
	return map[string]uint64{
		"register_reads":      k.registerReads,
		"register_writes":     k.registerWrites,
		"interrupts":          k.txInterrupts + k.rxInterrupts,
		"tx_interrupts":       k.txInterrupts,
		"rx_interrupts":       k.rxInterrupts,
		"control_interrupts":  k.controlInterrupts,
		"lost_interrupts":     k.lostInterrupts,
		"dma_read_bytes":      k.dmaReadBytes,
		"dma_write_bytes":     k.dmaWriteBytes,
		"watched_read_bytes":  k.watchedReadBytes,
		"watched_write_bytes": k.watchedWriteBytes,
		"tx_frames":           k.txFrames,
		"rx_frames":           k.rxFrames,
		"control_packets":     k.controlPackets,
		"misuses":             k.misuses,
	}
}

func (k *cableCounters) byName() map[string]uint64 {
	return map[string]uint64{
		"frames":     k.frames,
		"bytes":      k.bytes,
		"lost":       k.lost,
		"duplicated": k.duplicated,
		"crc_errors": k.crcErrors,
		"no_buffer":  k.noBuffer,
		"no_path":    k.noPath,
		"stalls":     k.stalls,
	}
}
