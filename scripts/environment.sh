# Sourced by the other scripts: activate NAME EXTRAS makes .venv-NAME, installs the project and puts it on the PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

activate() {
    local venv=$root/.venv-$1 wanted
    wanted="$root $2 $(cksum < "$root/pyproject.toml")"
    if [ "$(cat "$venv/installed" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing sessvar[$2] into $venv" >&2
        "${PYTHON:-python3}" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --editable "$root[$2]" >&2
        echo "$wanted" > "$venv/installed"
    fi
    export PATH="$venv/bin:$PATH"
}
