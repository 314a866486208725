package usb4

const pageSize = 4096

// Watch replaces the pages of a controller's machine, by their physical numbers, whose data DMA is counted apart.
// So a test can tell that frames come straight from a process's memory, or go straight to it.
func (n *Network) Watch(name string, pages []uint64) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	c, err := n.controller(name)
	if err != nil {
		return err
	}
	c.watched = make(map[uint64]bool, len(pages))
	for _, page := range pages {
		c.watched[page] = true
	}
	return nil
}

// watchedBytes returns how much of a range of bus addresses lies in watched pages.
func (c *Controller) watchedBytes(address uint64, length int, write bool) (count uint64) {
	for end := address + uint64(length); address < end && len(c.watched) > 0; {
		part := min(end-address, pageSize-address%pageSize)
		if physical, ok := c.machine.Translate(address, write); ok && c.watched[physical/pageSize] {
			count += part
		}
		address += part
	}
	return count
}
