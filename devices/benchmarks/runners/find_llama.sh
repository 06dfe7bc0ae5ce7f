# Sets $bench to llama.cpp's llama-bench, and prints where it is.
# $HAUL_ENGINE, if set, is that program, a build or installation folder that holds it, or a release's archive.

case $HAUL_ENGINE in *.tar.gz | *.tgz | *.zip)
    unpacked=$HAUL_ENGINE.unpacked
    if [ ! -d "$unpacked" ]; then
        rm -rf "$unpacked.part" && mkdir "$unpacked.part" || exit
        case $HAUL_ENGINE in
        *.zip) unzip -q "$HAUL_ENGINE" -d "$unpacked.part" ;;
        *) tar -xzf "$HAUL_ENGINE" -C "$unpacked.part" ;;
        esac && mv "$unpacked.part" "$unpacked" || exit
    fi
    HAUL_ENGINE=$(find "$unpacked" -type f -name llama-bench | head -n 1)
    : "${HAUL_ENGINE:=$unpacked}"
    ;;
esac

if [ -n "$HAUL_ENGINE" ]; then
    set -- "$HAUL_ENGINE" "$HAUL_ENGINE/llama-bench" "$HAUL_ENGINE/bin/llama-bench" "$HAUL_ENGINE/build/bin/llama-bench"
else
    set -- "$(command -v llama-bench)" "$HOME/.local/bin/llama-bench" "$HOME/llama.cpp/build/bin/llama-bench"
fi

bench=
for candidate; do
    if [ -f "$candidate" ]; then
        bench=$candidate
        break
    fi
done
if [ -z "$bench" ]; then
    echo "there is no llama-bench in ${HAUL_ENGINE:-PATH, ~/.local/bin or ~/llama.cpp/build/bin}" >&2
    exit 127
fi

if [ -n "$HAUL_ENGINE" ]; then
    # A build that was moved still looks for its libraries where it was built.
    export LD_LIBRARY_PATH="${bench%/*}:${bench%/*}/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    [ -x "$bench" ] || chmod +x "$bench" # a file that was fetched or unzipped has lost its mode
fi
"$bench" --help >/dev/null || exit 127
echo "llama.cpp at $bench"
