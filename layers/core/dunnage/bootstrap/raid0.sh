#!/bin/bash
# Dunnage: stripes EBS volumes and moves kubelet's and containerd's files onto them.
# cloud-init runs this once. It installs itself as a service that runs at every boot.
set -euo pipefail

DEVICES=()
DIRECTORIES=(/var/lib/kubelet /var/lib/containerd /var/log/pods /var/lib/soci-snapshotter-grpc)
SERVICES=(kubelet containerd soci-snapshotter)
NAME=dunnage
MOUNT=/mnt/dunnage
PROGRAM=/usr/local/sbin/dunnage-raid0
UNITS=/etc/systemd/system

# The console is all that can be read of a node that never joins.
fail() {
  echo "dunnage-raid0: $*" | tee /dev/console >&2
  exit 1
}

install_service() {
  local service running=()
  # The image starts kubelet even when user data fails, so the gate goes up first.
  for service in "${SERVICES[@]}"; do
    mkdir -p "$UNITS/$service.service.d"
    printf '%s\n' '[Unit]' {Requires,After}=dunnage-raid0.service \
      >"$UNITS/$service.service.d/dunnage-raid0.conf"
  done
  printf '%s\n' '[Service]' Type=oneshot RemainAfterExit=yes "ExecStart=$PROGRAM mount" \
    >"$UNITS/dunnage-raid0.service"
  [[ $0 -ef $PROGRAM ]] || install -D -m 755 "$0" "$PROGRAM"
  systemctl daemon-reload
  systemctl is-active --quiet dunnage-raid0 && return

  for service in "${SERVICES[@]}"; do
    systemctl is-active --quiet "$service" && running+=("$service")
  done
  ((${#running[@]} == 0)) || systemctl stop "${running[@]}"
  systemctl start dunnage-raid0
  ((${#running[@]} == 0)) || systemctl start --no-block "${running[@]}"
}

wait_for_devices() {
  local device
  for device in "${DEVICES[@]}"; do
    until [[ -b $device ]]; do
      ((SECONDS < ${DUNNAGE_WAIT_SECONDS:-120})) || fail "$device did not appear"
      sleep 1
    done
  done
  udevadm settle || true
}

# blkid exits with 2 when it finds no filesystem, partition table or array.
is_blank() {
  local status=0
  blkid -p "$1" >/dev/null || status=$?
  ((status == 2))
}

is_member() {
  [[ $(blkid -p -o value -s TYPE "$1") == linux_raid_member &&
    $(blkid -p -o value -s LABEL "$1") =~ (^|:)$NAME$ ]]
}

# After a reboot udev may have assembled the array already, under a name of its own.
array_device() {
  local holder
  holder=$(ls "/sys/class/block/$(basename "$(readlink -f "${DEVICES[0]}")")/holders")
  [[ $holder == md* ]] && echo "/dev/$holder"
}

start_array() {
  local device
  # Older mdadm records no layout, without which the kernel refuses members of mixed sizes.
  { modprobe raid0 && echo 2 >/sys/module/raid0/parameters/default_layout; } || true
  if is_member "${DEVICES[0]}"; then
    array_device >/dev/null || mdadm --assemble "/dev/md/$NAME" "${DEVICES[@]}"
    return
  fi
  for device in "${DEVICES[@]}"; do
    is_blank "$device" || fail "$device holds data, so no volume was touched"
  done
  mdadm --create "/dev/md/$NAME" --name="$NAME" --homehost=any --level=0 --run --force \
    --raid-devices="${#DEVICES[@]}" "${DEVICES[@]}"
}

mount_array() {
  local array directory copy
  array=$(array_device) || fail "the array did not start"
  if is_blank "$array"; then mkfs.xfs -q -K -l su=32k "$array"; fi
  mkdir -p "$MOUNT"
  mountpoint -q "$MOUNT" || mount -t xfs -o noatime "$array" "$MOUNT"
  for directory in "${DIRECTORIES[@]}"; do
    copy=$MOUNT/${directory##*/}
    mkdir -p "$directory"
    if [[ ! -d $copy ]]; then # renamed once whole, so that a crash leaves no half copy
      rm -rf "$copy.new"
      cp -a "$directory" "$copy.new"
      sync -f "$MOUNT"
      mv "$copy.new" "$copy"
    fi
    [[ $directory -ef $copy ]] || mount --bind "$copy" "$directory"
  done
}

if [[ ${1:-} == mount ]]; then
  wait_for_devices
  start_array
  mount_array
else
  install_service
fi
