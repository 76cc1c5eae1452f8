// Tests what the PyTorch and ONNX calls refuse. tests/interchange/ compares with the real tools.
#include <doctest/doctest.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <protozero/pbf_reader.hpp>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/support.hpp"
#include "nnet/backend/cpu/denormals.hpp"
#include "nnet/core/floats.hpp"
#include "nnet/io/onnx.hpp"
#include "nnet/io/pytorch.hpp"
#include "nnet/io/safetensors.hpp"
#include "nnet/io/tensorboard.hpp"
#include "nnet/nnet.hpp"
#include "support/user_layers.hpp"

namespace {

using namespace io_test;
using nnet::affine, nnet::sequential;
using nnet::detail::tensor_file;
namespace pytorch = nnet::pytorch;

using tagger = nnet::model<sequential<nnet::input<3>, nnet::convolution<4, 3>,
                                      nnet::repeat<2, nnet::bidirectional<nnet::lstm<2>>>,
                                      nnet::shared<0, affine<4>>, nnet::shared<0, affine<4>>>>;

std::vector<pytorch::submodule> modules() { return {"conv", {"lstm", 2}, "first", "second"}; }

tensor_file state_dict(const tagger& model, const pytorch::save_options& options = {modules()}) {
    std::stringstream stream;
    pytorch::save(model, stream, options);
    return nnet::detail::read_tensor_file(stream);
}

void load(tagger& model, const tensor_file& file,
          const pytorch::load_options& options = {modules()}) {
    std::stringstream stream;
    write_tensor_file(file, stream);
    pytorch::load(model, stream, options);
}

TEST_CASE("a file on disk is read in bands, and all of them are checked before any is taken") {
    using tied = nnet::model<sequential<nnet::input<1>, nnet::shared<0, nnet::embedding<700, 101>>,
                                        nnet::shared<0, nnet::linear<700>>>>;
    const scratch_folder folder;
    const tied original{nnet::seed{1}};
    tied copy{nnet::seed{2}};
    const std::vector<float> before = copy.parameters().flat();
    const std::vector<pytorch::submodule> names{pytorch::repeated(2, "use.{}", {""})};
    pytorch::save(original, folder / "good", {names});
    const auto refusal = [&](const auto& spoil, const std::vector<std::string>& ignored = {}) {
        tensor_file file = nnet::detail::read_tensor_file(folder / "good");
        spoil(file.tensors);
        const auto path = folder / "bad";
        save_tensor_file(file, path);
        return complaint([&] { pytorch::load(copy, path, {names, ignored}); });
    };
    const std::size_t last = 4 * (before.size() - 1);
    check_mentions(refusal([&](auto& all) { all["use.1.weight"].bytes[last] ^= 1; }), "untied");
    check_mentions(
        refusal([&](auto& all) { all["use.0.weight"].bytes.replace(last, 4, "\xFF\xFF\xFF\x7F"); }),
        "not finite");
    const auto add_others = [](auto& all) {
        all["use.12.mask"] = all["use.x.mask"] = all["use.0.weight"];
    };
    const std::string unused = refusal(add_others, {"use.{}.mask"});
    check_mentions(unused, "unused \"use.x.mask\"");
    CHECK(unused.find("use.12") == std::string::npos);
    CHECK(copy.parameters().flat() == before);
    pytorch::load(copy, folder / "good", {names});
    CHECK(copy.parameters().flat() == original.parameters().flat());
    check_mentions(complaint<nnet::argument_error>([] { pytorch::repeated(2, "use", {}); }),
                   "expected {}");
}

/// A user's layer with the name of one of nnet's, one whose name is no text, and one like JSON.
// clang-format off
struct layer_norm : test::quadratic {};
struct latin : nnet::activation<latin> {
    static constexpr std::string_view name = "gr\xF6\xDF""er";
    static constexpr auto formula(auto x) { return x; }
};
struct quoted : nnet::activation<quoted> {
    static constexpr std::string_view name = R"(a"},\n\)";
    static constexpr auto formula(auto x) { return x; }
};
// clang-format on

/// As much of a trainer as `watch` uses.
struct scripted_trainer {
    std::size_t done = 0;
    std::size_t period = 1;
    std::function<void(const nnet::progress&)> after_step = {};
    std::function<void(const nnet::epoch_report&)> after_epoch = {};

    [[nodiscard]] std::size_t steps() const { return done; }
    void on_step(std::size_t every, const auto& callback) {
        period = every;
        after_step = callback;
    }
    void on_epoch(const auto& callback) { after_epoch = callback; }

    /// Goes on from a checkpoint to the end of an epoch.
    void run(std::size_t from, std::size_t to) {
        for (done = from; done < to;)
            if (++done % period == 0) after_step({.epoch = 1, .steps = done});
        after_epoch({.epoch = 1, .steps = done});
    }
};

/// The steps from which the file tells TensorBoard to drop earlier values.
std::vector<std::int64_t> session_starts(const nnet::tensorboard& board) {
    const std::string bytes = contents(board.path());
    std::vector<std::int64_t> starts;
    for (std::size_t at = 0, length = 0; at < bytes.size(); at += length + 16) {
        std::memcpy(&length, &bytes[at], sizeof length);
        protozero::pbf_reader event{&bytes[at + 12], length};
        REQUIRE(event.next(2));
        if (const std::int64_t step = event.get_int64(); event.next(7)) starts.push_back(step);
    }
    return starts;
}

} // namespace

TEST_CASE("a state_dict gives back the parameters, and tied ones need come only once") {
    const tagger original{nnet::seed{1}};
    tensor_file file = state_dict(original);
    CHECK(file.tensors.at("conv.weight").shape == std::vector<std::size_t>{4, 3, 3});
    CHECK(file.tensors.erase("first.weight") + file.tensors.erase("second.bias") == 2);
    file.tensors["decoder.weight"] = file.tensors["step"] = {"U8", {}, "x"};
    tagger copy{nnet::seed{2}};
    load(copy, file, {modules(), {"decoder", "step"}});
    CHECK(copy.parameters().flat() == original.parameters().flat());
}

TEST_CASE("a tensor of any type can be ignored, and is named with its type otherwise") {
    const tagger original{nnet::seed{1}};
    tagger copy{nnet::seed{2}};
    for (const auto& [type, bytes] : {std::pair{"C64", 32U}, {"F4", 2U}, {"F8_E8M0", 4U}}) {
        tensor_file file = state_dict(original);
        file.tensors["rope.phases"] = {type, {4}, std::string(bytes, '\0')};
        load(copy, file, {modules(), {"rope"}});
        CHECK(copy.parameters().flat() == original.parameters().flat());
        file.tensors["conv.bias"] = file.tensors["rope.phases"];
        const std::string message = complaint([&] { load(copy, file); });
        check_mentions(message, std::string{R"(unused "rope.phases": 4 )"} + type);
        check_mentions(
            message,
            std::string{R"("conv.bias": expected F16, BF16, F32 or F64 values, found )"} + type);
    }
}

TEST_CASE("one error lists every tensor that does not fit, and the model stays as it was") {
    tensor_file file = state_dict(tagger{nnet::seed{1}});
    file.tensors.erase("lstm.bias_hh_l1_reverse");
    file.tensors.erase("conv.bias");
    file.tensors["conv.weight"].shape = {3, 4, 3};
    file.tensors["lstm.weight_hh_l0"].type = "I32";
    file.tensors["lstm.bias_ih_l0"].bytes.replace(0, 4, "\xFF\xFF\xFF\x7F");
    file.tensors["second.bias"].bytes[0] ^= 1;
    file.tensors["decoder.weight"] = file.tensors["first.weight"];
    tagger model{nnet::seed{2}};
    const auto before = model.parameters().flat();
    CHECK(complaint([&] { load(model, file, {modules(), {"decode"}}); }) ==
          R"(stream: does not fit the network:
  missing "conv.bias": layer 1 (affine) expects 4
  missing "lstm.bias_hh_l1_reverse": layer 6 (reversed_lstm) expects 8
  misshapen "conv.weight": layer 1 (affine) expects 4 x 3 x 3, the file has 3 x 4 x 3 F32
  unusable "lstm.weight_hh_l0": expected F16, BF16, F32 or F64 values, found I32
  unusable "lstm.bias_ih_l0": a value is not finite in this backend's precision
  untied "second.bias": layer 9 (affine) shares the parameters of layer 8 (affine), but the file has other values
  unused "decoder.weight": 4 x 4 F32)");
    CHECK(model.parameters().flat() == before);
}

TEST_CASE("modules that do not match the layers are refused") {
    const tagger model{nnet::seed{1}};
    const auto refusal = [&](const std::vector<pytorch::submodule>& given) {
        return complaint<nnet::argument_error>([&] { state_dict(model, {given}); });
    };
    check_mentions(refusal({"conv", "lstm", "a", "b"}), "none is left for layer 9 (affine)");
    check_mentions(refusal({"conv", {"lstm", 2}, "a", "b", "c"}), "no layer left for \"c\"");
    check_mentions(refusal({"conv", {"lstm", 3}, "a"}), "as recurrent, but meets layer 8");
    check_mentions(refusal({"conv", "lstm", "lstm", "a", "a"}), "and for one of layer 5 (lstm)");
    check_mentions(refusal({"conv", {"lstm", 2, pytorch::bias::no}, "a", "a"}), "not all zero");
    CHECK(refusal({"conv", {"lstm", 2}, "a", "a"}) == "");

    const nnet::model<sequential<nnet::input<1>, nnet::lstm<1, 0, nnet::peepholes::yes>>> peeping{
        nnet::seed{1}};
    std::ostringstream out;
    check_mentions(complaint<nnet::argument_error>([&] { pytorch::save(peeping, out); }),
                   "layer 0 (peephole_lstm) has peepholes");
}

TEST_CASE("a refused export leaves the old file whole") {
    const scratch_folder folder;
    const auto path = folder / "model";
    write_file(path, "old");
    tagger model{nnet::seed{1}};
    const auto refusal = [&](const nnet::onnx::save_options& options) {
        return complaint<nnet::argument_error>([&] { nnet::onnx::save(model, path, options); });
    };
    check_mentions(refusal({nnet::onnx::sequences::chunks}), "layer 0 (padded_splice) reads later");
    check_mentions(refusal({.outputs = {"a", "b"}}), "each of the 1 heads, found 2");
    check_mentions(refusal({.outputs = {"input"}}), "a name of its own");
    check_mentions(refusal({.input = ""}), "a name of its own");
    check_mentions(refusal({.input = "\xFF"}), "UTF-8");
    check_mentions(complaint([&] { pytorch::save(model, path, {{"\xFF", {"b", 2}, "c", "d"}}); }),
                   "UTF-8");

    model.parameters().view(1, "bias")(0, 0) = 65520;
    CHECK_THROWS_WITH_AS(pytorch::save(model, path, {.dtype = pytorch::dtype::float16}),
                         "layer 1 (affine), bias: 65520 is too large for F16",
                         nnet::non_finite_error);
    model.parameters().view(1, "bias")(0, 0) = nnet::detail::infinite<float>();
    CHECK_THROWS_AS(nnet::onnx::save(model, path), nnet::non_finite_error);
    nnet::model<sequential<nnet::input<1>, affine<1>>, nnet::reference> precise{nnet::seed{1}};
    precise.parameters().view(0, "bias")(0, 0) = 1e39;
    CHECK_THROWS_AS(nnet::onnx::save(precise, path), nnet::non_finite_error);
    CHECK_THROWS_AS(pytorch::save(precise, path), nnet::non_finite_error);
    CHECK(contents(path) == "old");
    CHECK(folder.entry_count() == 1);
}

TEST_CASE("ONNX export names each layer that it cannot write") {
    const nnet::model<
        sequential<nnet::input<2>, test::quadratic, test::mish, nnet::layer_norm, layer_norm>>
        model{nnet::seed{1}};
    std::ostringstream out;
    CHECK_THROWS_WITH_AS(nnet::onnx::save(model, out),
                         "cannot export to ONNX: layer 0 (quadratic), layer 3 (layer_norm)",
                         nnet::argument_error);
    CHECK(out.str().empty());
}

TEST_CASE("quotes and backslashes in a layer's name stay text") {
    std::stringstream stream;
    nnet::save(nnet::model<sequential<nnet::input<2>, quoted>>{nnet::seed{1}}, stream);
    const auto found = nnet::detail::architecture_in(nnet::detail::read_tensor_file(stream));
    CHECK(found.layers.at(0).name == quoted::name);
}

TEST_CASE("a tag that is not UTF-8 leaves an event file as it was") {
    const scratch_folder folder;
    const nnet::tensorboard board{folder / "run"};
    const std::string before = contents(board.path());
    check_mentions(complaint<nnet::argument_error>([&] { board.scalar("\xFF", 1, 0); }), "UTF-8");
    CHECK(contents(board.path()) == before);
}

TEST_CASE("TensorBoard drops only what lies beyond a checkpoint, whenever that is loaded") {
    const scratch_folder folder;
    const nnet::tensorboard first{folder / "watched first"};
    scripted_trainer early;
    first.watch(early, 10);
    early.run(200, 230);
    CHECK(session_starts(first) == std::vector<std::int64_t>{210});
    early.run(200, 240);
    CHECK(session_starts(first) == std::vector<std::int64_t>{210, 210});

    const nnet::tensorboard second{folder / "loaded first"};
    scripted_trainer late{.done = 200};
    second.watch(late, 10);
    late.run(200, 230);
    CHECK(session_starts(second) == std::vector<std::int64_t>{201});

    const nnet::tensorboard third{folder / "with values of its own"};
    scripted_trainer fresh;
    third.watch(fresh, 10);
    third.scalar("mine", 1, 10);
    fresh.run(0, 20);
    CHECK(session_starts(third) == std::vector<std::int64_t>{11});
}

TEST_CASE("a layer's name that is not UTF-8 is refused in nnet's own words") {
    const nnet::model<sequential<nnet::input<2>, latin>> model{nnet::seed{1}};
    std::ostringstream out;
    check_mentions(complaint<nnet::argument_error>([&] { nnet::save(model, out); }), "UTF-8");
}

TEST_CASE("16-bit numbers have their values and round to even, also while subnormals flush") {
    using nnet::detail::bf16_format, nnet::detail::f16_format;
    const nnet::detail::flush_denormals as_with_fast_math;
    CHECK(f16_format.value(0x0001) == 0x1p-24F);
    CHECK(f16_format.value(0x83FF) == -0x3FFp-24F);
    CHECK(f16_format.value(0x7BFF) == 65504);
    CHECK(std::bit_cast<std::uint32_t>(f16_format.value(0xFC00)) == 0xFF80'0000U);
    CHECK(nnet::detail::is_nan(f16_format.value(0x7C01)));
    CHECK(std::bit_cast<std::uint32_t>(bf16_format.value(0x8001)) == 0x8001'0000U);
    for (const auto& [value, code] : {std::pair{0x1p-25F, 0},
                                      {0x1.01p-25F, 1},
                                      {0x3p-25F, 2},
                                      {1e-30F, 0},
                                      {0x7FFp-25F, 0x400},
                                      {0x1.002p0F, 0x3C00},
                                      {0x1.006p0F, 0x3C02},
                                      {65519.F, 0x7BFF},
                                      {65520.F, 0x7C00},
                                      {-3e38F, 0xFC00}})
        CHECK(f16_format.bits(value) == code);
    CHECK(bf16_format.bits(std::bit_cast<float>(0x0001'8000U)) == 2);
}

TEST_CASE("every 16-bit number comes back from its value") {
    for (const auto& format : {nnet::detail::f16_format, nnet::detail::bf16_format}) {
        int finite = 0;
        int kept = 0;
        for (int code = 0; code < 0x10000; ++code) {
            const float value = format.value(static_cast<std::uint16_t>(code));
            if (!nnet::detail::is_finite(value)) continue;
            ++finite;
            if (std::cmp_equal(format.bits(value), code)) ++kept;
        }
        CHECK(finite == 0x10000 - (2 << format.fraction_bits));
        CHECK(kept == finite);
    }
}
