// Imports Gemm and Einsum, as products of matrices.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/ops/call.hpp"
#include "nnet/io/onnx/import/ops/reductions.hpp"
#include "nnet/io/onnx/import/products.hpp"

namespace nnet::detail::importing {

inline results import_gemm(const call& at) {
    const auto factor = [&](std::size_t input, const char* turned) {
        if (at.x(input).rank() != 2) fail("expected matrices");
        return at.flag(turned) ? last_axes_swapped(at.x(input)) : at.x(input);
    };
    const tensor product = at.times(matrix_product(at.g, factor(0, "transA"), factor(1, "transB")),
                                    at.real("alpha", 1));
    if (!at.has(2)) return product;
    return at.add(product, at.real("beta", 1) == 1 ? at.x(2) : at.times(at.x(2), at.real("beta")));
}

/// A tensor of an Einsum, with a letter for each axis.
struct lettered {
    std::string letters;
    tensor x;

    [[nodiscard]] bool has(char letter) const { return letters.find(letter) != std::string::npos; }

    /// Those of its letters that `test` holds for.
    [[nodiscard]] std::string those(const auto& test) const {
        std::string found = letters;
        std::erase_if(found, [&](char letter) { return !test(letter); });
        return found;
    }

    [[nodiscard]] extents axes_of(const std::string& some) const {
        extents axes;
        for (const char letter : some) axes.push_back(letters.find(letter));
        return axes;
    }

    [[nodiscard]] extents shape_of(const std::string& some) const {
        extents shape;
        for (const std::size_t axis : axes_of(some)) shape.push_back(x.shape[axis]);
        return shape;
    }

    /// Sums over the letters that are not among these.
    [[nodiscard]] lettered only(layer_graph& g, const std::string& kept) const {
        const auto stays = [&](char letter) { return kept.find(letter) != std::string::npos; };
        const extents axes = axes_of(those([&](char letter) { return !stays(letter); }));
        return {those(stays), without_axes(reduced(g, reduction::sum, x, axes), axes)};
    }
};

/// Digits stand for the axes of an ellipsis, and a letter that comes twice takes the diagonal.
inline lettered with_letters(std::string letters, const tensor& x) {
    const std::string digits = "0123456789:;";
    if (const std::size_t dots = letters.find("...");
        dots != std::string::npos && x.rank() + 3 >= letters.size())
        letters.replace(dots, 3, digits.substr(digits.size() - (x.rank() + 3 - letters.size())));
    if (letters.size() != x.rank())
        fail("expected a letter for each axis of ", shape_text(x.shape));
    std::string distinct;
    loops axes;
    for (std::size_t place = 0; const loop axis : loops_of(x.shape)) {
        const std::size_t earlier = distinct.find(letters[place++]);
        if (earlier == std::string::npos) {
            distinct += letters[place - 1];
            axes.push_back(axis);
        } else if (axes[earlier].extent == axis.extent) {
            axes[earlier].stride += axis.stride;
        } else {
            fail("a letter stands for two extents");
        }
    }
    return {distinct, viewed(x, axes)};
}

inline lettered contracted(const call& at, lettered a, lettered b, const std::string& later) {
    a = a.only(at.g, b.letters + later);
    b = b.only(at.g, a.letters + later);
    const auto is_later = [&](char letter) { return later.find(letter) != std::string::npos; };
    const std::string shared =
        a.those([&](char letter) { return b.has(letter) && is_later(letter); });
    const std::string summed = a.those([&](char letter) { return !is_later(letter); });
    const std::string rows = a.those([&](char letter) { return !b.has(letter); });
    const std::string columns = b.those([&](char letter) { return !a.has(letter); });
    const auto matrices = [&](const lettered& one, const std::string& down,
                              const std::string& across) {
        return reshaped(transposed(one.x, one.axes_of(shared + down + across)),
                        one.shape_of(shared) +
                            extents{size_of(one.shape_of(down)), size_of(one.shape_of(across))});
    };
    const tensor left = matrices(a, rows, summed);
    const tensor right = matrices(b, summed, columns);
    const tensor product =
        summed.empty() ? at.multiply(left, right) : matrix_product(at.g, left, right);
    return {shared + rows + columns, reshaped(product, part_of(product.shape, 0, shared.size()) +
                                                           a.shape_of(rows) + b.shape_of(columns))};
}

inline results import_einsum(const call& at) {
    std::string equation = at.word("equation", "");
    std::erase(equation, ' ');
    if (equation.size() > 1024) fail("its equation is too long");
    const std::size_t arrow = equation.find("->");
    const std::string terms = equation.substr(0, arrow) + ',';
    std::vector<lettered> operands;
    std::string dots;
    for (std::size_t first = 0; first < terms.size(); first = terms.find(',', first) + 1) {
        operands.push_back(with_letters(terms.substr(first, terms.find(',', first) - first),
                                        at.x(operands.size())));
        dots = std::max(
            dots, operands.back().those([](char letter) { return letter < 'A'; }),
            [](const std::string& a, const std::string& b) { return a.size() < b.size(); });
    }
    std::string wanted = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
    for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter)
        if (std::ranges::count(terms, letter) == 1) wanted += letter;
    if (const std::size_t place = wanted.find("..."); place != std::string::npos)
        wanted.replace(place, 3, dots);

    lettered so_far = operands[0];
    for (std::size_t next = 1; next < operands.size(); ++next) {
        std::string later = wanted;
        for (std::size_t other = next + 1; other < operands.size(); ++other)
            later += operands[other].letters;
        so_far = contracted(at, so_far, operands[next], later);
    }
    so_far = so_far.only(at.g, wanted);
    return transposed(so_far.x, so_far.axes_of(wanted));
}

} // namespace nnet::detail::importing
