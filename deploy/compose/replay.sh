#!/bin/bash
# Usage: replay.sh TOPIC... Plays a synthetic network of its own into each topic, without end.
set -eu

play() {
    local network=(--to "kafka://kafka:9092/$1" --seed "$2" --subscribers 200 --minutes 20)
    # Calm minutes from the past, so that the edges have something to train on at once.
    if [ ! -e "$1" ]; then
        cellward replay "${network[@]}" --speed 0 --start "$(date -u -d '20 minutes ago' +%FT%T)"
        touch "$1"
    fi
    while true; do
        cellward replay "${network[@]}" --now --start "$(date -u +%FT%T)" --attacks syn,udp,dns
    done
}

seed=0
for topic; do
    play "$topic" $((seed++)) &
done
wait -n  # One that fails ends the container, which is then started again.
