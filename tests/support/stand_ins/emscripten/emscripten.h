// Stands for Emscripten's header, so that clang-tidy can check the browser example without it.
#pragma once

#define EMSCRIPTEN_KEEPALIVE __attribute__((used))
