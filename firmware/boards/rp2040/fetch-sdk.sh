#!/usr/bin/env bash
# Usage: fetch-sdk.sh FOLDER
#
# Unpack Debian 13's Pico SDK and TinyUSB into FOLDER, from the Debian mirror that this machine
# uses. apt checks their signatures. Nothing is installed, and root is not needed.
set -euo pipefail
folder=$1
mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
[ ! -d "$folder" ] || exit 0

. /etc/os-release
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' |
    awk -v own="${VERSION_CODENAME:-}" \
        '!found && ($2 == own || $2 ~ /^(old)*stable$/) && $3 == "main" { found = 1; print $1 }')
if [ "$ID" != debian ] || [ -z "$mirror" ]; then
    echo "Found no Debian mirror. Set PICO_SDK_PATH to a Pico SDK 2.1 with its TinyUSB." >&2
    exit 1
fi

work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache/archives/partial parts
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o Acquire::Languages=none
    -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3)
"${apt[@]}" update
"${apt[@]}" download 'pico-sdk-source=2.1.1*' 'tinyusb-source=0.18.0*'
for package in *.deb; do
    dpkg-deb -x "$package" root
done
mv root/usr/src "$folder"
