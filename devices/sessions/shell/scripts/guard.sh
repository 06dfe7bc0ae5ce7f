# The shell that lasts as long as the link. When the link ends or falls silent, so do the commands tied to it.

exec 2>/dev/null
guarded=

guard() {
    guarded="$guarded $1 "
}

release() {
    guarded="${guarded%%" $1 "*}${guarded#*" $1 "}"
}

stop() {
    end_group "$@" >/dev/null &
}

# Ends this shell unless it is called again within $1 seconds.
beat() {
    kill -KILL $timer
    setsid sh -c 'sleep "$1" && kill "$2"' sh "$1" $$ >/dev/null &
    timer="-$! $!"
}

# Removes partial data and records of commands that no daemon came back for within $1 days.
sweep() {
    for note in "$state"/staging/*; do
        stage=$(readlink "$note") || continue
        case $stage in */.haul-*.part) is_stale "$stage" "$1" && rm -rf "$stage" "$note" ;; esac
    done
    for run in "$state"/shell-runs/*; do
        is_stale "$run" "$1" && rm -rf "$run"
    done
}

is_stale() {
    for signature in "$1"/busy.*; do
        if lives "$signature"; then return 1; fi
    done
    [ ! -e "$1" ] || { recent=$(find "$1" -mtime "-$2") && [ -z "$recent" ]; }
}

# A shell that waits for its next command runs no trap, but `read` does.
serve() {
    while read -r line; do eval "$line"; done
    exit
}

trap 'kill -KILL $timer; for pid in $guarded; do stop $pid; done' EXIT
trap exit HUP PIPE TERM
