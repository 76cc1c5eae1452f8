// All of nnet that needs only Boost.Hana and Highway. CUDA and file formats have headers of their
// own.
#pragma once

// IWYU pragma: begin_exports

#include "nnet/backend/cpu/cpu.hpp"
#include "nnet/backend/reference/reference.hpp"
#include "nnet/core/matrix.hpp"
#include "nnet/core/sparse.hpp"
#include "nnet/core/thread_pool.hpp"
#include "nnet/expr/derivative.hpp"
#include "nnet/expr/program.hpp"
#include "nnet/layer/activations.hpp"
#include "nnet/layer/affine.hpp"
#include "nnet/layer/block_softmax.hpp"
#include "nnet/layer/class_softmax.hpp"
#include "nnet/layer/dropout.hpp"
#include "nnet/layer/embedding.hpp"
#include "nnet/layer/layer_norm.hpp"
#include "nnet/layer/softmax.hpp"
#include "nnet/loss/binary_cross_entropy.hpp"
#include "nnet/loss/cross_entropy.hpp"
#include "nnet/loss/huber.hpp"
#include "nnet/loss/scoring.hpp"
#include "nnet/loss/short_list.hpp"
#include "nnet/loss/squared_error.hpp"
#include "nnet/network/edits.hpp"
#include "nnet/network/gradient_check.hpp"
#include "nnet/network/inspect.hpp"
#include "nnet/network/model.hpp"
#include "nnet/network/plan_text.hpp"
#include "nnet/network/updater.hpp"
#include "nnet/optim/adam.hpp"
#include "nnet/optim/sgd.hpp"
#include "nnet/train/trainer.hpp"
// IWYU pragma: end_exports
