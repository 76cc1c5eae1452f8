# WebAssembly, through Emscripten from conda-forge.

configurations+=(wasm)
summaries["wasm"]="Emscripten, run under Node.js, and examples/browser in Chromium"
packages_for["wasm"]="chromium"
slowdowns["wasm"]=4

emscripten=${XDG_CACHE_HOME:-$HOME/.cache}/nnet/wasm
launchers["wasm"]="$emscripten/bin/node"

set_up_wasm() {
    [[ -x $emscripten/bin/em++ ]] || conda_install "$emscripten" emscripten=4.0.9 || return
    # /usr/include has the headers of another C library, so only these are shown to the compiler.
    mkdir -p "$emscripten/headers/include"
    ln -sf /usr/include/{boost,doctest,eigen3,hwy,nlohmann,protozero} "$emscripten/headers/include"
    printf "[constants]\nemscripten = '%s'\n" "$emscripten" >"$emscripten/place.ini"
    options=(-Dprograms=false -Dinstruction_set=portable -Dquick=true
        --cross-file "$emscripten/place.ini" --cross-file scripts/platforms/wasm.ini)
}
