#!/usr/bin/env bash
# Checks the Helm chart, the alert rules, the systemd units and the compose file.
#
# It needs helm (conda-forge: kubernetes-helm), promtool (Debian: prometheus),
# systemd-analyze (Debian: systemd) and Compose (conda-forge: docker-compose).
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

die() {
	echo "check.sh: $*" >&2
	exit 1
}

compose=(docker-compose)
if docker compose version >/dev/null 2>&1; then
	compose=(docker compose)
fi
for program in helm promtool systemd-analyze "${compose[0]}"; do
	command -v "$program" >/dev/null || die "$program is missing; the top of this script says where to get it"
done

template() { helm template pvebox helm/pvebox --values helm/pvebox/ci/two-groups.yaml "$@"; }

# refused TEXT FLAG...: the chart must fail with that text.
refused() {
	if template "${@:2}" >"$work/out" 2>&1 || ! grep -q "$1" "$work/out"; then
		die "the chart does not refuse ${*:2}"
	fi
}

echo "== helm"
helm lint --strict helm/pvebox --values helm/pvebox/ci/two-groups.yaml
template >"$work/chart.yaml"
[[ $(grep -c '^kind: Deployment' "$work/chart.yaml") == 2 ]] || die "two groups do not give two Deployments"
refused "one writer" --set 'groups[1].clusters[0].name=fra1'
refused "in a ConfigMap" --set config.netbox.token=text
refused "in a ConfigMap" --set config.secrets.ops=text
refused "set groups" --set-json 'groups=[]'

echo "== promtool"
promtool check rules monitoring/alerts.yaml
promtool test rules monitoring/alerts_test.yaml

echo "== systemd"
# verify wants the program to be installed, and passes with warnings.
for unit in systemd/*.{service,timer}; do
	sed 's|^ExecStart=pvebox |ExecStart=/bin/true |' "$unit" >"$work/${unit##*/}"
done
warnings=$(systemd-analyze verify --recursive-errors=no "$work"/*.{service,timer} 2>&1) || die "$warnings"
[[ $warnings != *pvebox* ]] || die "$warnings"
# A Go program that crashes exits with 2, as pvebox does for a wrong config.
if ! grep -qx 'Restart=on-failure' systemd/pvebox.service || grep -Eq '^(RestartPrevent|Success)ExitStatus=' systemd/pvebox.service; then
	die "pvebox.service must restart after every failure"
fi
for unit in "$work"/*.service; do
	systemd-analyze security --offline=true --threshold=20 "$unit" | tail -n 1
done

echo "== compose"
cp compose/compose.yaml "$work/"
cp compose/pvebox.env.example "$work/pvebox.env"
"${compose[@]}" --file "$work/compose.yaml" config --quiet
echo ok
