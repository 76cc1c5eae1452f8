// The reference backend: plain loops over doubles, and the oracle for the other backends.
#pragma once

#include <cstddef>
#include <string>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/host_memory.hpp"
#include "nnet/core/extent.hpp"
#include "nnet/expr/operations.hpp"
#include "nnet/expr/run_row.hpp"
#include "nnet/expr/scalar_lanes.hpp"
#include "nnet/expr/tree.hpp"

namespace nnet {
namespace detail {

class reference_kernels : public host_memory<double> {
public:
    struct no_mode {};

    static no_mode enter() { return {}; }
    static void reserve(product_size /*size*/) {}
    static factor<double> prepack(factor<double> side, double* /*room*/) { return side; }
    static std::size_t threads() { return 1; }

    static void share(std::size_t count, const auto& task) {
        for (std::size_t index = 0; index < count; ++index) task(index, std::size_t{0});
    }

    template <class Program>
    static void map(shape size, const Program& program) {
        totals unused{};
        reduce_rows(size, program, unused);
    }

    static void stencil(shape size, std::size_t /*reads*/, const auto& program) {
        map(size, program);
    }

    static void map_each(const auto& programs) {
        programs([](shape size, const auto& program) { map(size, program); });
    }

    template <class Program>
    static void reduce_rows(shape size, Program program, totals& sums) {
        for (std::size_t row = 0; row < size.rows; ++row) {
            row_runner<team> runner{{size.columns}, row};
            runner.run(program);
            add(sums, runner.variables);
        }
    }

    template <class Epilogue>
    static void multiply(factor<double> a, factor<double> b, const Epilogue& epilogue) {
        for (std::size_t row = 0; row < a.rows(); ++row) {
            for (std::size_t column = 0; column < b.columns(); ++column) {
                double sum = 0;
                for (std::size_t k = 0; k < a.columns(); ++k)
                    sum += *a.at(row, k) * *b.at(k, column);
                finish(epilogue, row, column, sum);
            }
        }
    }

    template <class Value, class Epilogue>
    static void sum_columns(shape size, const Value& value, const Epilogue& epilogue) {
        for (std::size_t column = 0; column < size.columns; ++column) {
            double sum = 0;
            for (std::size_t row = 0; row < size.rows; ++row)
                sum += value(cursor<team::lanes>{{column}, row});
            finish(epilogue, 0, column, sum);
        }
    }

    template <class Term, class Epilogue>
    void scatter(matrix_view<const double> ids, shape table, const Term& term,
                 const Epilogue& epilogue) {
        const place_keys keys = sort_places(ids, table.rows);
        for (std::size_t index = 0; index < keys.count; ++index)
            for (std::size_t column = 0; keys.starts_row(index) && column < table.columns; ++column)
                keys.finish_row(index, team::lanes{column}, term, epilogue);
    }

private:
    struct team {
        using lanes = scalar_lanes<double>;
        std::size_t columns;

        void sweep(const auto& visit) const {
            for (std::size_t column = 0; column < columns; ++column) visit(lanes{column});
        }

        template <class Op>
        [[nodiscard]] double reduce(Op /*op*/, const auto& value) const {
            double folded = op::identity<Op>();
            sweep([&](lanes position) { folded = Op::of(folded, value(position)); });
            return folded;
        }

        static void store_once(double* to, double value) { *to = value; }
    };

    static void finish(const auto& epilogue, std::size_t row, std::size_t column, double result) {
        cursor<team::lanes> here{{column}, row, nullptr, {result}};
        epilogue(here);
    }
};

static_assert(primitives<reference_kernels>);

} // namespace detail

/// Slow and exact. Its models hold, take and give doubles.
class reference {
public:
    using scalar = double;

    [[nodiscard]] static std::string description() { return "reference (double)"; }

private:
    template <class Backend>
    friend auto& detail::kernels_of(Backend& backend);

    detail::reference_kernels kernels_;
};

} // namespace nnet
