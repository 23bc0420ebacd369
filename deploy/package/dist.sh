#!/usr/bin/env bash
# Builds an archive and a .deb for each architecture, and their checksums.
#
#   VERSION  default: the latest git tag, or 0.0.0 and the commit
#   ARCHES   default: amd64 arm64
#   DIST     the folder to write; default: dist in the checkout
set -euo pipefail
umask 022

dist=$(realpath -m "${DIST:-$(dirname "${BASH_SOURCE[0]}")/../../dist}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

if ! command -v dpkg-deb >/dev/null; then
	echo "dist.sh: dpkg-deb is missing; install the package dpkg" >&2
	exit 1
fi

version=${VERSION:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null ||
	TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M --format=0.0.0+git%cd.%h 2>/dev/null || echo 0.0.0)}
version=${version#v}
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH CGO_ENABLED=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# build OS ARCH
build() {
	[[ -e $work/$1-$2 ]] ||
		GOOS=$1 GOARCH=$2 go build -ldflags "-s -w -X pvebox/internal/cli.version=$version" -o "$work/$1-$2" ./cmd/pvebox
}

# gather makes the files that are the same for every architecture.
gather() {
	local os arch shell
	os=$(go env GOHOSTOS) arch=$(go env GOHOSTARCH)
	build "$os" "$arch"
	mkdir -p "$work/common/completions"
	for shell in bash zsh fish; do
		"$work/$os-$arch" completion "$shell" >"$work/common/completions/pvebox.$shell"
	done
	cp -R docs deploy/systemd deploy/monitoring deploy/package/config.yaml "$work/common/"
	find . -maxdepth 1 \( -name README.md -o -name 'LICENSE*' \) -exec cp {} "$work/common/" \;
}

archive() {
	local name=pvebox_${version}_linux_$1
	cp -R "$work/common" "$work/$name"
	install "$work/linux-$1" "$work/$name/pvebox"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" |
		gzip -n >"$dist/$name.tar.gz"
}

deb() {
	local root=$work/deb-$1 from=$work/common
	install -D "$work/linux-$1" "$root/usr/bin/pvebox"
	install -Dm644 "$from/config.yaml" "$root/etc/pvebox/config.yaml"
	install -Dm644 -t "$root/usr/lib/systemd/system" "$from"/systemd/*.{service,timer}
	install -Dm644 "$from/systemd/pvebox.sysusers" "$root/usr/lib/sysusers.d/pvebox.conf"
	install -Dm644 "$from/completions/pvebox.bash" "$root/usr/share/bash-completion/completions/pvebox"
	install -Dm644 "$from/completions/pvebox.zsh" "$root/usr/share/zsh/vendor-completions/_pvebox"
	install -Dm644 "$from/completions/pvebox.fish" "$root/usr/share/fish/vendor_completions.d/pvebox.fish"
	mkdir -p "$root/usr/share/doc"
	cp -R "$from" "$root/usr/share/doc/pvebox"
	rm -r "$root"/usr/share/doc/pvebox/{completions,systemd}

	install -D -t "$root/DEBIAN" deploy/package/debian/{postinst,prerm}
	install -m644 deploy/package/debian/conffiles "$root/DEBIAN/"
	sed "s/@VERSION@/$version/; s/@ARCH@/$1/; s/@SIZE@/$(du -sk "$root" | cut -f1)/" deploy/package/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$dist/pvebox_${version}_$1.deb" >/dev/null
}

mkdir -p "$dist"
gather
for arch in ${ARCHES:-amd64 arm64}; do
	build linux "$arch"
	archive "$arch"
	deb "$arch"
done
cd "$dist"
sha256sum "pvebox_${version}_"* | tee SHA256SUMS
