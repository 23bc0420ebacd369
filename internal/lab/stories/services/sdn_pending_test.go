package services

import (
	"testing"

	"pvebox/internal/lab/scene"
	"pvebox/internal/model"
)

// sdnCutShort has the vnet "db" and its subnet staged, and not applied.
func sdnCutShort(t *testing.T, o scene.Options) sdnStory {
	t.Helper()
	t.Parallel()
	s, _, _ := sdnBuilt(t, o)
	s.network("db", 40)
	if !s.Kill(1, false, sdnIsApply) || !s.PVE.SDN().Pending {
		t.Fatal("nothing was left pending")
	}
	return s
}

func (s sdnStory) expectToldOfPending(advice string) {
	s.T.Helper()
	s.Sync()
	s.ExpectNoWrites(model.Proxmox)
	for _, part := range []string{"vnet db, subnet 10.0.40.0/24 of db", "whoever applies it next", advice} {
		s.expectCluster("blocked", "~"+part)
	}
	s.Quiet()
}

func TestSDNEditsThatPveboxMayNotFinishAreNamedWhileTheyArePending(t *testing.T) {
	all := []string{"lan", "db:40", "web:30", "lan-10.0.30.0-24:10.0.30.1", "lan-10.0.40.0-24:10.0.40.1"}

	t.Run("until the tag is back", func(t *testing.T) {
		s := sdnCutShort(t, scene.Options{})
		s.NetBox.Tag(s.cluster.Again(), "-"+model.TagManaged)
		s.expectToldOfPending("tag this row pvebox-managed again")
		s.NetBox.Tag(s.cluster.Again(), model.TagManaged)
		s.Sync()
		s.expectSDN(all...)
		s.expectCluster("synced", "")
	})

	t.Run("until a person has undone them", func(t *testing.T) {
		s := sdnCutShort(t, scene.Options{Resident: true})
		s.NetBox.Tag(s.cluster.Again(), "-"+model.TagManaged)
		s.expectToldOfPending("under Datacenter > SDN")
		s.byHand("DELETE", "/vnets/db/subnets/lan-10.0.40.0-24", nil)
		s.Sync()
		s.expectCluster("blocked", "~(vnet db)")
		s.byHand("DELETE", "/vnets/db", nil)
		s.Sync()
		s.expectCluster("mirrored", "")
	})

	t.Run("without the word, or with a fault in the resources", func(t *testing.T) {
		s := sdnCutShort(t, scene.Options{})
		s.Configure("push: {allow: [configure]}")
		s.expectToldOfPending(`have "sdn" added to push.allow`)
		s.Configure(sdnAllow)
		s.NetBox.Patch(s.cluster, `{"custom_fields": {"pvebox_resources": {"zones": [%s], "pools": [{"poolid": "a"}, {"poolid": "a", "comment": "Twice"}]}}}`, sdnLAN)
		s.expectToldOfPending("mend the field Resources")
		s.zones(sdnLAN)
		s.Sync()
		s.expectSDN(all...)
	})
}
