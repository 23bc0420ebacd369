package bench

import (
	"context"
	"fmt"
)

// settings are the variables that aim pvebox at the stage.
func (st *stage) settings(more ...string) []string {
	return append(more,
		"PVEBOX_NETBOX_URL="+st.proxy.URL, "PVEBOX_NETBOX_TOKEN="+st.direct.token,
		"PVEBOX_PROXMOX_URL="+st.sim.URL(), "PVEBOX_PROXMOX_TOKEN="+st.sim.Token(), "PVEBOX_PROXMOX_FINGERPRINT="+st.sim.Fingerprints()[0],
	)
}

func (s *session) syncOnce(ctx context.Context, st *stage) func(*Sample) error {
	return command(ctx, st.dir, st.settings(), s.Pvebox, "sync", "--once", "--timeout", "24h")
}

// runPvebox measures pvebox, and then the floor, which sends the rows that pvebox wrote.
func (s *session) runPvebox(ctx context.Context, size *Size) error {
	rows, err := s.runProduct(ctx, size)
	if err != nil {
		return err
	}
	return s.runFloor(ctx, size, rows)
}

func (s *session) runProduct(ctx context.Context, size *Size) (rows *floor, err error) {
	st, err := s.stage(ctx, size.Guests)
	if err != nil {
		return nil, err
	}
	defer st.close()
	if err := s.runOnce(ctx, st, size); err != nil {
		return nil, err
	}
	size.Floor.Unchanged, err = st.median(ctx, repeats, func(*Sample) (err error) {
		rows, err = readPages(ctx, st.metered)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.note(size, "floor, reading", size.Floor.Unchanged)
	if err := rows.noteGroundwork(ctx, st.direct); err != nil {
		return nil, err
	}
	return rows, s.runDaemon(ctx, st, size)
}

// runOnce measures the first "sync --once", and one with nothing to do.
func (s *session) runOnce(ctx context.Context, st *stage, size *Size) (err error) {
	if size.Pvebox.First, err = st.once(ctx, s.syncOnce(ctx, st)); err != nil {
		return err
	}
	s.note(size, "pvebox, first pass", size.Pvebox.First)
	if err := st.expectGuests(ctx, "pvebox", size.Guests); err != nil {
		return err
	}
	size.Pvebox.Unchanged, err = st.median(ctx, repeats, s.syncOnce(ctx, st))
	s.note(size, "pvebox, unchanged", size.Pvebox.Unchanged)
	return err
}

// runFloor lets pvebox make its custom fields, the cluster and the nodes, and
// times only the guests' rows.
func (s *session) runFloor(ctx context.Context, size *Size, rows *floor) error {
	st, err := s.stage(ctx, 0)
	if err != nil {
		return err
	}
	defer st.close()
	if _, err := st.once(ctx, s.syncOnce(ctx, st)); err != nil {
		return err
	}
	if err := rows.findGroundwork(ctx, st.direct); err != nil {
		return err
	}
	if size.Floor.First, err = st.once(ctx, func(*Sample) error { return rows.write(ctx, st.metered) }); err != nil {
		return fmt.Errorf("the floor: %w", err)
	}
	s.note(size, "floor, writing", size.Floor.First)
	return st.expectGuests(ctx, "the floor", size.Guests)
}

// expectGuests checks that each guest is in NetBox with all its parts.
func (st *stage) expectGuests(ctx context.Context, who string, guests int) error {
	for list, each := range map[string]int{
		vms: 1, vms + "?has_primary_ip=true": 1, interfaces: 2, disks: 2, "dcim/mac-addresses/": 2,
		addresses + "?assigned_object_type=virtualization.vminterface": 2,
	} {
		if err := st.expect(ctx, who, list, each*guests); err != nil {
			return err
		}
	}
	return nil
}
