package netbox

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Service is an application service.
type Service struct {
	Ref
	// Up to NetBox 4.2 it has VM, and from 4.3 a parent of any type.
	VM         Link   `json:"virtual_machine"`
	ParentType string `json:"parent_object_type"`
	ParentID   int    `json:"parent_object_id"`
	// From 4.7 it has Mappings such as "tcp/443", and Protocol and Numbers only if those have one protocol.
	Protocol Choice   `json:"protocol"`
	Numbers  []int    `json:"ports"`
	Mappings []string `json:"port_mappings"`
	// Addresses are those that it listens on. With none, it listens on all.
	Addresses []struct {
		ID      int          `json:"id"`
		Address netip.Prefix `json:"address"`
	} `json:"ipaddresses"`
}

// Machine is the id of the virtual machine that has the service, or 0.
func (s *Service) Machine() int {
	if s.ParentType == VMs.Type {
		return s.ParentID
	}
	return s.VM.ID
}

// Ports has the service's ports by protocol, in order.
func (s *Service) Ports() map[string][]int {
	ports := map[string][]int{}
	if len(s.Mappings) == 0 && len(s.Numbers) > 0 {
		ports[string(s.Protocol)] = slices.Clone(s.Numbers)
	}
	for _, mapping := range s.Mappings {
		protocol, number, _ := strings.Cut(strings.ToLower(mapping), "/")
		if port, err := strconv.Atoi(number); err == nil {
			ports[protocol] = append(ports[protocol], port)
		}
	}
	for protocol, numbers := range ports {
		ports[protocol] = slices.Compact(slices.Sorted(slices.Values(numbers)))
	}
	return ports
}
