// All of nnet.hpp, and the layers of neural fields: a hash grid, frequencies and the sine.
#pragma once

#include "nnet/core/hide_macros.hpp"

// IWYU pragma: begin_exports
#include "nnet/layer/encoding/frequencies.hpp"
#include "nnet/layer/encoding/hash_grid.hpp"
#include "nnet/layer/encoding/sine.hpp"
#include "nnet/network/encoding_emitter.hpp"
#include "nnet/nnet.hpp"
// IWYU pragma: end_exports

#include "nnet/core/restore_macros.hpp"
