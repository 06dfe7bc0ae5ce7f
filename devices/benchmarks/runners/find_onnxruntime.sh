# Sets $python to an interpreter that can import ONNX Runtime, and prints the version.
# $HAUL_ENGINE, if set, is an interpreter, a virtual environment, or a folder made by `pip install --target`.

if [ -f "$HAUL_ENGINE" ]; then
    set -- "$HAUL_ENGINE"
elif [ -n "$HAUL_ENGINE" ] && [ -x "$HAUL_ENGINE/bin/python3" ]; then
    set -- "$HAUL_ENGINE/bin/python3"
else
    set -- python3 python3.14 python3.13 python3.12 python3.11 python3.10 python3.9 python3.8 \
        "$HOME/.venv/bin/python3" "$HOME/venv/bin/python3"
    if [ -n "$HAUL_ENGINE" ]; then
        # Another copy on the device must not be measured in its place.
        [ -d "$HAUL_ENGINE/onnxruntime" ] || { echo "$HAUL_ENGINE holds no onnxruntime package" >&2; exit 127; }
        export PYTHONPATH="$HAUL_ENGINE${PYTHONPATH:+:$PYTHONPATH}"
    fi
fi

python= problem=
for candidate; do
    command -v "$candidate" >/dev/null || continue
    if said=$("$candidate" -c 'import numpy, onnxruntime; print("onnxruntime", onnxruntime.__version__)' 2>&1); then
        python=$candidate
        break
    fi
    : "${problem:=$("$candidate" -V 2>&1) cannot import ONNX Runtime: $(printf '%s\n' "$said" | tail -n 1)}"
done
[ -n "$python" ] || { echo "${problem:-the device has no Python 3}" >&2; exit 127; }
printf '%s\n' "$said" | tail -n 1
