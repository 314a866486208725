// Package sysinfo describes a host's processors, memory and graphics cards.
package sysinfo

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// System is a host. The fields of CPU and GPU are in the order that D-Bus gives them.
type System struct {
	CPUs    []CPU  `json:"cpus"`
	TotalMB uint32 `json:"total_mb"`
	FreeMB  uint32 `json:"free_mb"`
	GPUs    []GPU  `json:"gpus"`
}

// CPU is one package.
type CPU struct {
	Model   string `json:"model"`
	Cores   uint32 `json:"cores"`
	Threads uint32 `json:"threads"`
	MHz     uint32 `json:"mhz"`
}

// GPU is one card. Its memory is 0 unless the driver shows it in sysfs, as amdgpu does.
type GPU struct {
	Name    string `json:"name"`
	TotalMB uint32 `json:"total_mb"`
	UsedMB  uint32 `json:"used_mb"`
}

// Read describes this host. Cards are looked for under root, the file system's root.
func Read(root string) (System, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return System{}, err
	}
	threads, errThreads := proc.CPUInfo()
	memory, errMemory := proc.Meminfo()
	if err := cmp.Or(errThreads, errMemory); err != nil {
		return System{}, fmt.Errorf("describing this host: %w", err)
	}
	return System{
		CPUs: packages(threads), GPUs: cards(root),
		TotalMB: megabytes(memory.MemTotalBytes), FreeMB: megabytes(memory.MemAvailableBytes),
	}, nil
}

func megabytes(bytes *uint64) uint32 {
	if bytes == nil {
		return 0
	}
	return uint32(*bytes >> 20)
}

func packages(threads []procfs.CPUInfo) (cpus []CPU) {
	index := map[string]int{}
	for _, thread := range threads {
		if _, seen := index[thread.PhysicalID]; !seen {
			index[thread.PhysicalID] = len(cpus)
			cpus = append(cpus, CPU{Model: thread.ModelName, Cores: uint32(thread.CPUCores)})
		}
		cpu := &cpus[index[thread.PhysicalID]]
		cpu.Threads++
		cpu.MHz = max(cpu.MHz, uint32(thread.CPUMHz))
	}
	return cpus
}

func cards(root string) (gpus []GPU) {
	// A card's connectors are listed beside it, and have no vendor.
	vendors, _ := filepath.Glob(filepath.Join(root, "sys/class/drm/card*/device/vendor"))
	for _, vendor := range vendors {
		text := func(name string) string {
			line, _ := os.ReadFile(filepath.Join(filepath.Dir(vendor), name)) // each driver has its own files
			return strings.TrimPrefix(strings.TrimSpace(string(line)), "0x")
		}
		size := func(name string) uint32 {
			bytes, _ := strconv.ParseUint(text(name), 10, 64)
			return megabytes(&bytes)
		}
		name := cmp.Or(text("product_name"), "PCI "+text("vendor")+":"+text("device"))
		gpus = append(gpus, GPU{name, size("mem_info_vram_total"), size("mem_info_vram_used")})
	}
	return gpus
}
