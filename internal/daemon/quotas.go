package daemon

import "pvebox/internal/model"

// quotaView is one tenant's line on the page.
type quotaView struct {
	Name   string
	Shares []share
}

// share is the use of one measure. Limit is empty if there is none.
type share struct {
	Measure           model.Measure
	Used, Limit, Tone string
}

func quotasOf(tenants []model.TenantUse) (views []quotaView) {
	for _, t := range tenants {
		view := quotaView{Name: t.Name}
		for _, m := range model.Measures {
			s := share{Measure: m, Used: m.Figure(t.Total.Of(m))}
			if limit, limited := t.Quota[m]; limited {
				if s.Limit, s.Tone = m.Figure(limit), "synced"; t.Total.Of(m) >= limit {
					s.Tone = "drifted"
				}
			}
			view.Shares = append(view.Shares, s)
		}
		views = append(views, view)
	}
	return views
}
