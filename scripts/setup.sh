# shellcheck shell=bash
# Sourced by the other scripts: installs what this machine lacks, and finds PostgreSQL's source.

POSTGRES_RELEASE=18.6
PROJECT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

as_root() {
  if [[ $EUID == 0 ]]; then "$@"; else sudo "$@"; fi
}

has() {
  command -v "$1" >/dev/null
}

apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *' installed' ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  # One unreachable third-party repository must not stop the others from serving.
  as_root apt-get update -qq || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

brew_install() {
  local formula
  has brew || { echo "Install Homebrew first: https://brew.sh" >&2; return 1; }
  for formula; do
    brew list "$formula" >/dev/null 2>&1 || brew install "$formula"
  done
}

# usage: install_packages "DEBIAN PACKAGES" "FEDORA PACKAGES" "HOMEBREW FORMULAE"
# shellcheck disable=SC2086 # Each list is meant to be split into words.
install_packages() {
  if [[ $OSTYPE == darwin* ]]; then
    brew_install $3
  elif has apt-get; then
    apt_install $1
  elif has dnf; then
    rpm -q --quiet --whatprovides $2 || as_root dnf install -y $2
  else
    echo "No known package manager here. Make sure that you have the equivalents of: $1" >&2
  fi
} >&2

install_rust() {
  local needed found
  PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  needed=$(sed -n 's/^rust-version = "1\.\(.*\)"/\1/p' "$PROJECT/Cargo.toml")
  found=$(cargo --version 2>/dev/null | cut -d . -f 2) || true
  ((${found:-0} < needed)) || return 0
  if has rustup; then
    rustup toolchain install stable --profile default
  else
    curl --proto '=https' -fsSL https://sh.rustup.rs | sh -s -- -y --no-modify-path
  fi
  export PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH RUSTUP_TOOLCHAIN=stable
} >&2

install_build_tools() {
  install_packages \
    "build-essential bison flex perl patch pkg-config libicu-dev libreadline-dev zlib1g-dev git curl ca-certificates" \
    "gcc make bison flex perl patch pkgconf-pkg-config libicu-devel readline-devel zlib-devel git curl" \
    "bison flex gpatch pkgconf icu4c"
  install_rust
}

# Fetches the upstream tarball within Debian's source package into the current folder.
# It uses package lists of its own, so the machine's are left as they are.
fetch_from_debian() {
  local mirror suite keyring=/usr/share/keyrings/debian-archive-keyring.gpg
  # shellcheck disable=SC2016 # apt expands this itself.
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$') || true
  [[ -n $mirror ]] || return 1
  mkdir -p lists/partial
  cat >apt.conf <<END
Dir::Etc::SourceList "$PWD/sources.list";
Dir::Etc::SourceParts "/dev/null";
Dir::State::Lists "$PWD/lists";
Dir::Cache "$PWD";
APT::Sandbox::User "$(id -un)";
END
  for suite in sid testing stable; do
    echo "deb-src [signed-by=$keyring] $mirror $suite main" >sources.list
    apt-get -c apt.conf -qq update &&
      apt-get -c apt.conf -qq source --download-only "postgresql-${POSTGRES_RELEASE%.*}" &&
      mv postgresql-*.orig.tar.bz2 fetched && return
  done
  return 1
} >&2

fetch_from_postgresql_org() {
  local url=${PGDUEL_MIRROR:-https://ftp.postgresql.org/pub/source}/v$POSTGRES_RELEASE/postgresql-$POSTGRES_RELEASE.tar.bz2
  curl -fsSL -o fetched "$url" && curl -fsSL "$url.sha256" | sed 's/ .*/  fetched/' | shasum -a 256 -c -s
} >&2

# Prints the path of a PostgreSQL source tarball, which it fetches once.
postgres_tarball() {
  local tarball=$PROJECT/target/postgresql-${POSTGRES_RELEASE%.*}.tar.bz2 scratch
  if [[ ! -f $tarball ]]; then
    echo "fetching the source of PostgreSQL ${POSTGRES_RELEASE%.*}" >&2
    mkdir -p "$PROJECT/target"
    scratch=$(mktemp -d)
    (
      cd "$scratch" || exit
      { grep -qsx 'ID=debian' /etc/os-release && fetch_from_debian; } || fetch_from_postgresql_org
    ) && mv "$scratch/fetched" "$tarball"
    rm -rf "$scratch"
  fi
  [[ -f $tarball ]] || {
    echo "Could not fetch it. Put postgresql-$POSTGRES_RELEASE.tar.bz2 at $tarball, or set PGDUEL_MIRROR." >&2
    return 1
  }
  echo "$tarball"
}

# usage: released_pgduel COMMIT PROFILE    Prints the path of that commit's program, which it builds once.
released_pgduel() {
  local folder=$PROJECT/target/released/$1
  if [[ ! -d $folder/source ]]; then
    mkdir -p "$folder/source"
    git -C "$PROJECT" archive "$1" | tar -x -C "$folder/source"
  fi
  PGDUEL_COMMIT=$1 cargo build --locked --profile "$2" --manifest-path "$folder/source/Cargo.toml" --target-dir "$folder/target" &&
    echo "$folder/target/${2/dev/debug}/pgduel"
}

installed_postgres() {
  if [[ $OSTYPE == darwin* ]]; then
    brew --prefix postgresql@18
  elif [[ -d /usr/lib/postgresql ]]; then
    find /usr/lib/postgresql -path '*/bin/postgres' | sort -V | sed -n '$s|/bin/postgres||p'
  else
    echo /usr
  fi
}

browser() {
  local name
  for name in google-chrome chromium chromium-browser "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
    command -v "$name" && return
  done
  return 1
}

# Installs and exports what the tests and the benchmarks need.
provide_for_tests() {
  install_build_tools
  install_packages "postgresql bzip2 xz-utils zstd lz4 zip iproute2 meson" \
    "postgresql-server postgresql-server-devel postgresql-contrib bzip2 xz zstd lz4 zip iproute meson perl-Digest-SHA" \
    "postgresql@18 xz zstd lz4 meson"
  ! has apt-get || apt_install "postgresql-server-dev-$(basename "$(installed_postgres)")" >&2
  [[ $EUID != 0 ]] || has perf || install_packages linux-perf perf ""
  PGDUEL_TEST_BROWSER=$(browser || { install_packages chromium chromium google-chrome && browser; })
  PGDUEL_TEST_TARBALL=$(postgres_tarball)
  PGDUEL_TEST_INSTALLATIONS=$(installed_postgres)${PGDUEL_TEST_MORE_INSTALLATIONS:+:$PGDUEL_TEST_MORE_INSTALLATIONS}
  export PGDUEL_TEST_BROWSER PGDUEL_TEST_TARBALL PGDUEL_TEST_INSTALLATIONS
}
