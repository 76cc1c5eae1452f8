// ResNet-18 (He and others, 2016) and MobileNetV3-small (Howard and others, 2019), and what timm
// calls their modules.
#pragma once

#include <cstddef>
#include <nnet/images.hpp>
#include <nnet/io/pytorch/options.hpp>
#include <string>
#include <vector>

namespace vision {

using namespace nnet;

inline constexpr std::size_t side = 224;

template <std::size_t Channels, std::size_t Kernel, std::size_t Stride = 1, std::size_t Groups = 1>
using conv_norm = sequential<
    conv2d<Channels, Kernel,
           conv2d_options{
               .stride = Stride, .padding = Kernel / 2, .groups = Groups, .bias = false}>,
    batch_norm>;

// clang-format off
template <std::size_t C>
using block = sequential<residual<conv_norm<C, 3>, relu, conv_norm<C, 3>>, relu>;

template <std::size_t C>
using stage = sequential<
    sum<sequential<conv_norm<C, 3, 2>, relu, conv_norm<C, 3>>, conv_norm<C, 1, 2>>, relu, block<C>>;

using resnet18 = sequential<
    nnet::image<side, side, 3>, conv_norm<64, 7, 2>, relu, max_pool<3, pool_options{.stride = 2, .padding = 1}>,
    block<64>, block<64>, stage<128>, stage<256>, stage<512>,
    global_average_pool, flatten, affine<dynamic>>;

/// Squeeze-and-excite: the gate has one pixel, which the product repeats over the image.
template <std::size_t C, std::size_t Squeezed>
using excite = product<sequential<>,
    sequential<global_average_pool, conv2d<Squeezed, 1>, relu, conv2d<C, 1>, hard_sigmoid>>;

template <std::size_t Wide, std::size_t Stride>
using early = sequential<conv_norm<Wide, 1>, relu, conv_norm<Wide, 3, Stride, depthwise>, relu, conv_norm<24, 1>>;

template <std::size_t Wide, std::size_t Squeezed, std::size_t C, std::size_t Stride = 1>
using late = sequential<conv_norm<Wide, 1>, hard_swish, conv_norm<Wide, 5, Stride, depthwise>, hard_swish,
    excite<Wide, Squeezed>, conv_norm<C, 1>>;

using mobilenetv3 = sequential<
    nnet::image<side, side, 3>, conv_norm<16, 3, 2>, hard_swish,
    conv_norm<16, 3, 2, depthwise>, relu, excite<16, 8>, conv_norm<16, 1>,
    early<72, 2>,         residual<early<88, 1>>,
    late<96, 24, 40, 2>,  repeat<2, residual<late<240, 64, 40>>>,
    late<120, 32, 48>,    residual<late<144, 40, 48>>,
    late<288, 72, 96, 2>, repeat<2, residual<late<576, 144, 96>>>,
    conv_norm<576, 1>, hard_swish, global_average_pool, conv2d<1024, 1>, hard_swish,
    flatten, affine<dynamic>>;
// clang-format on

/// The modules that have parameters, in the order of the network's layers.
struct module_list : pytorch::load_options {
    void add(const std::string& prefix, std::initializer_list<const char*> names) {
        for (const char* name : names) modules.emplace_back(prefix + name);
    }
};

inline pytorch::load_options timm_names(resnet18 /*network*/) {
    module_list all;
    all.add("", {"conv1", "bn1"});
    for (const std::string place : {"1.0", "1.1", "2.0", "2.1", "3.0", "3.1", "4.0", "4.1"}) {
        all.add("layer" + place, {".conv1", ".bn1", ".conv2", ".bn2"});
        if (place > "2" && place.ends_with('0'))
            all.add("layer" + place, {".downsample.0", ".downsample.1"});
    }
    all.add("", {"fc"});
    return {all.modules};
}

inline pytorch::load_options timm_names(mobilenetv3 /*network*/) {
    module_list all;
    all.add("", {"conv_stem", "bn1"});
    all.add("blocks.0.0",
            {".conv_dw", ".bn1", ".se.conv_reduce", ".se.conv_expand", ".conv_pw", ".bn2"});
    for (const std::string place :
         {"1.0", "1.1", "2.0", "2.1", "2.2", "3.0", "3.1", "4.0", "4.1", "4.2"}) {
        all.add("blocks." + place, {".conv_pw", ".bn1", ".conv_dw", ".bn2"});
        if (place > "2") all.add("blocks." + place, {".se.conv_reduce", ".se.conv_expand"});
        all.add("blocks." + place, {".conv_pwl", ".bn3"});
    }
    all.add("", {"blocks.5.0.conv", "blocks.5.0.bn1", "conv_head", "classifier"});
    return {all.modules};
}

} // namespace vision
