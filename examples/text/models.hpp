// A small GPT, three public transformers, and the names of their modules at Hugging Face.
#pragma once

#include <cstddef>
#include <nnet/io/pytorch/options.hpp>
#include <nnet/transformers.hpp>

namespace transformers {

using namespace nnet;
using pytorch::projections, pytorch::repeated;

// clang-format off
template <std::size_t Width, std::size_t Heads, class Activation>
using gpt_block = sequential<
    residual<layer_norm, causal_attention<Heads>>,
    residual<layer_norm, affine<4 * Width>, Activation, affine<Width>>>;

/// Its tokens are bytes.
template <std::size_t Context = 128, std::size_t Width = 128, std::size_t Heads = 4>
using gpt = sequential<
    input<1>, embedding<256, Width>, learnt_positions<Context>,
    repeat<4, gpt_block<Width, Heads, gelu>>,
    layer_norm, affine<256>, log_softmax>;

using distilgpt2 = sequential<
    input<1>, shared<0, embedding<50257, 768>>, learnt_positions<1024>,
    repeat<6, gpt_block<768, 12, gelu_tanh>>,
    layer_norm, shared<0, linear<50257>>>;

using llama_norm = with_epsilon<rms_norm, 1e-5>;
using llama_block = sequential<
    residual<llama_norm, causal_attention<9, attention_options{.key_value_heads = 3, .rotary = 100000, .bias = false}>>,
    residual<llama_norm, product<sequential<linear<1536>, silu>, linear<1536>>, linear<576>>>;

/// With `last_frame`, it spares the logits of a prompt's other tokens.
template <class... Pooling>
using smollm2 = sequential<
    input<1>, shared<0, embedding<49152, 576>>, repeat<30, llama_block>,
    Pooling..., llama_norm, shared<0, linear<49152>>>;

template <std::size_t Tokens>
using bert_column = sequential<input<1>, embedding<Tokens, 384>>;
using bert_norm = with_epsilon<layer_norm, 1e-12>;

/// A frame is a token and its segment. A sentence's embedding is the `mean_over_time` of the outputs.
using minilm = sequential<
    input<2>, sum<parallel<bert_column<30522>, bert_column<2>>>, learnt_positions<512>, bert_norm,
    repeat<6, residual<attention<12>>, bert_norm, residual<affine<1536>, gelu, affine<384>>, bert_norm>>;

inline pytorch::load_options gpt2_names(std::size_t blocks) {
    using pytorch::transposed;
    return {{"transformer.wte", "transformer.wpe",
             repeated(blocks, "transformer.h.{}", {
                 "ln_1", projections("attn", {transposed("c_attn"), transposed("c_proj")}),
                 "ln_2", transposed("mlp.c_fc"), transposed("mlp.c_proj")}),
             "transformer.ln_f", "lm_head"},
            {"transformer.h.{}.attn.bias", "transformer.h.{}.attn.masked_bias"}};
}

inline pytorch::load_options llama_names(std::size_t blocks) {
    return {{"model.embed_tokens",
             repeated(blocks, "model.layers.{}", {
                 "input_layernorm", projections("self_attn", {"q_proj", "k_proj", "v_proj", "o_proj"}),
                 "post_attention_layernorm", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"}),
             "model.norm", "lm_head"}};
}

inline pytorch::load_options bert_names(std::size_t blocks) {
    return {{"embeddings.word_embeddings", "embeddings.token_type_embeddings",
             "embeddings.position_embeddings", "embeddings.LayerNorm",
             repeated(blocks, "encoder.layer.{}", {
                 projections("attention", {"self.query", "self.key", "self.value", "output.dense"}),
                 "attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"})},
            {"embeddings.position_ids", "pooler"}};
}
// clang-format on

} // namespace transformers
