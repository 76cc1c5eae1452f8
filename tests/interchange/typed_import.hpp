// What onnx_models.py does with each type that `nnet codegen` prints.
#pragma once

#include <iomanip>
#include <iostream>
#include <nnet/io/onnx_import.hpp>
#include <nnet/io/safetensors.hpp>
#include <string>
#include <vector>

/// The first head's squared distance from 1, before a step of descent on it and after.
template <class Model>
void print_descent(Model& model, const nnet::onnx::ports& ports, const nnet::onnx::arrays& given) {
    nnet::detail::importing::port_traffic traffic{ports};
    const nnet::inputs<float> rows = traffic.rows_of(given);
    nnet::tape record{model, nnet::max_rows{traffic.batch * traffic.frames()}};
    nnet::tensor_set gradient{model};
    nnet::updater updater{model, nnet::sgd{.learn_rate = 1e-4F}};
    for (int step = 0; step < 2; ++step) {
        const auto result =
            model.forward(rows, record, {.streams = ports.over_time ? traffic.batch : 0});
        std::vector<nnet::matrix<float>> heads;
        if constexpr (requires { result[0].rows(); })
            for (const auto head : result)
                heads.push_back(heads.empty() ? nnet::matrix<float>{head}
                                              : nnet::matrix<float>(head.rows(), head.columns()));
        else
            heads.emplace_back(result);
        double squares = 0;
        for (float& value : heads[0].flat()) {
            value -= 1;
            squares += static_cast<double>(value * value);
        }
        std::cout << std::setprecision(12) << squares << ' ';
        model.backward(std::vector<nnet::matrix_view<const float>>(heads.begin(), heads.end()),
                       record, gradient);
        updater.apply(gradient);
    }
}

/// Each word is NAME=FILE.npy. It saves the first output of the converted file and of the ONNX
/// file.
template <class Network>
void check(const std::string& name, const std::vector<std::string>& words) {
    nnet::onnx::arrays given;
    for (const std::string& word : words)
        given[word.substr(0, word.find('='))] =
            nnet::npy::load_array(word.substr(word.find('=') + 1));
    const auto converted = nnet::load<nnet::model<Network>>(name + ".safetensors");
    nnet::npy::save(
        nnet::onnx::runner{converted, nnet::onnx::load_ports(name + ".safetensors")}.run(given)[0],
        "converted.npy");
    auto [model, ports] = nnet::onnx::load<nnet::model<Network>>(name + ".onnx");
    nnet::npy::save(nnet::onnx::runner{model, ports}.run(given)[0], "loaded.npy");
    print_descent(model, ports, given);
}
