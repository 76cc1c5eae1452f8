// Tests what is peculiar to the CPU kernels: tile edges, memory bounds, threads and denormals.
#include "nnet/backend/cpu/cpu.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <atomic>
#include <cfenv>
#include <stdexcept>
#include <vector>

#include "support/meeting.hpp"
#include "support/resident.hpp"

namespace test {
namespace {

namespace expr = nnet::expr;
using nnet::detail::lane_count;
using nnet::detail::panel_width;
using nnet::detail::product_size;

/// Tries both ways of storing each side.
void check_product(nnet::cpu& backend, product_size size, placement place = {}) {
    generator random{1};
    const table a = random.values(size.rows, size.depth);
    const table b = random.values(size.depth, size.columns);
    const table expected = product(a, b);
    for (unsigned form = 0; form < 4; ++form) {
        INFO(a.shape(), " by ", b.shape(), " in form ", form, " at offset ", place.offset);
        CHECK(error(multiplied(backend, {&a, form % 2 == 1, place}, {&b, form >= 2, place}, place),
                    expected) <= sum_tolerance(size.depth));
    }
}

TEST_CASE("the backend uses the widest vectors that the compiler's flags allow, and says which") {
#if defined(__AVX512VL__) && defined(__AVX512DQ__) && defined(__AVX512BW__)
    const std::string expected = "AVX-512";
#elif defined(__AVX2__) && defined(__FMA__)
    const std::string expected = "AVX2";
#elif defined(__SSE2__)
    const std::string expected = "SSE";
#elif defined(__aarch64__)
    const std::string expected = "NEON";
#elif defined(__wasm_simd128__)
    const std::string expected = "128-bit vectors";
#else
    const std::string expected = "portable";
#endif
    nnet::thread_pool pool{3};
    CHECK(std::string{nnet::cpu::instruction_set()} == expected);
    CHECK(nnet::cpu{}.description() == "cpu (" + expected + ", 1 thread)");
    CHECK(nnet::cpu{pool}.description() == "cpu (" + expected + ", 3 threads)");
}

TEST_CASE("products are right at the edges of vectors, tiles, strips and panels") {
    nnet::cpu backend;
    const std::vector<std::size_t> widths{0,
                                          1,
                                          lane_count - 1,
                                          lane_count,
                                          lane_count + 1,
                                          2 * lane_count,
                                          3 * lane_count,
                                          panel_width - 1,
                                          panel_width,
                                          panel_width + 1};
    for (const std::size_t rows : {0U, 1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U, 9U, 23U, 24U, 25U, 47U})
        for (const std::size_t columns : widths)
            for (const std::size_t depth : {std::size_t{0}, lane_count, lane_count + 1})
                check_product(backend, {rows, columns, depth});
    for (const std::size_t depth : widths)
        for (const std::size_t rows : {2U, 13U}) check_product(backend, {rows, 37, depth});
}

TEST_CASE("products are right at the edges of cache blocks, and with rows far apart") {
    using nnet::detail::block_columns, nnet::detail::block_depth, nnet::detail::block_rows;
    nnet::cpu backend;
    for (const std::size_t past : {0U, 1U, 2U}) {
        check_product(backend, {block_rows - 1 + past, 19, 7});
        check_product(backend, {5, block_columns - 1 + past, 7});
        check_product(backend, {29, 19, block_depth - 1 + past});
    }
    check_product(backend, {block_rows + 5, 17, block_depth + 9});
    check_product(backend, {5, block_columns + 7, block_depth + 9});
    check_product(backend, {3, 67, 2 * block_depth + 7});
    check_product(backend, {25, 67, 2 * block_depth + 7});
    check_product(backend, {53, 2 * panel_width, 31}, {.padding = 200});
    check_product(backend, {2, 2 * panel_width, 31}, {.padding = 200});
}

/// Runs each kind of kernel on a square matrix, and checks it.
void check_kernels(nnet::matrix_view<float> x, nnet::matrix_view<float> y) {
    nnet::cpu backend;
    const table values = generator{2}.values(x.rows(), x.columns());
    const table flipped = transpose(values);
    nnet::detail::copy_elements(x, values.view());
    const auto store = assign(y, expr::result);
    const double tolerance = sum_tolerance(x.rows());

    nnet::multiply(backend, x, nnet::transposed(x), store);
    CHECK(error(exact(y), product(values, flipped)) <= tolerance);
    nnet::multiply(backend, nnet::transposed(x), x, store);
    CHECK(error(exact(y), product(flipped, values)) <= tolerance);
    nnet::evaluate(backend, y, row_sum(x));
    CHECK(error(exact(y), product(values, table(x.rows(), x.rows(), 1))) <= tolerance);
    const auto last_row = y.slice_rows(y.rows() - 1, 1);
    nnet::sum_columns(backend, x.shape(), x, assign(last_row, expr::result));
    CHECK(error(exact(last_row), column_sums(values)) <= tolerance);
}

TEST_CASE("buffers work at every 4-byte offset, and nothing around them is touched") {
    nnet::cpu backend;
    for (std::size_t offset = 0; offset < 16; ++offset) {
        CAPTURE(offset);
        for (const std::size_t size : {3U, 16U, 21U}) {
            resident x{backend, table(size, size), {offset, offset % 3}};
            resident y{backend, table(size, size), {15 - offset, offset % 2}};
            check_kernels(x.view(), y.view());
            CHECK(x.read() == generator{2}.values(size, size));
            CHECK(y.read() == exact(y.view()));
        }
    }
}

/// A square matrix in a reserved range of addresses. Each row ends where its page does, and all
/// the pages between the rows fault.
class fenced_matrix {
public:
    fenced_matrix(std::size_t size, std::size_t stride_bytes)
        : bytes_{size * stride_bytes}, start_{reserve(bytes_)} {
        const std::size_t page = page_bytes();
        for (std::size_t row = 0; row < size; ++row)
            REQUIRE(open_page(static_cast<char*>(start_) + row * stride_bytes));
        const std::size_t page_floats = page / sizeof(float);
        view = {static_cast<float*>(start_) + page_floats - size, size, size,
                stride_bytes / sizeof(float)};
    }
    fenced_matrix(const fenced_matrix&) = delete;
    fenced_matrix& operator=(const fenced_matrix&) = delete;
    ~fenced_matrix() { release(); }

    nnet::matrix_view<float> view;

private:
#ifdef _WIN32
    static std::size_t page_bytes() { return 4096; }
    static void* reserve(std::size_t bytes) {
        void* const start = VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS);
        REQUIRE((start != nullptr));
        return start;
    }
    static bool open_page(void* page) {
        return VirtualAlloc(page, page_bytes(), MEM_COMMIT, PAGE_READWRITE) != nullptr;
    }
    void release() const { VirtualFree(start_, 0, MEM_RELEASE); }
#else
    static std::size_t page_bytes() { return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE)); }
    static void* reserve(std::size_t bytes) {
        void* const start = ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        REQUIRE((start != MAP_FAILED));
        return start;
    }
    static bool open_page(void* page) {
        return ::mprotect(page, page_bytes(), PROT_READ | PROT_WRITE) == 0;
    }
    void release() const { ::munmap(start_, bytes_); }
#endif

    std::size_t bytes_;
    void* start_;
};

TEST_CASE("no kernel reads past the end of a row") {
    for (const std::size_t size : {1U, 3U, 5U, 17U, 31U}) {
        CAPTURE(size);
        check_kernels(fenced_matrix{size, 1U << 17U}.view, fenced_matrix{size, 1U << 17U}.view);
    }
}

TEST_CASE("elements more than 2^32 apart are reached") {
    const fenced_matrix wide{5, static_cast<std::size_t>((1ULL << 32U) + (1U << 17U))};
    REQUIRE(&wide.view(4, 0) - wide.view.data() > 1LL << 32U);
    nnet::matrix<float> dense(5, 5);
    check_kernels(wide.view, dense);
    check_kernels(dense, wide.view);
}

std::vector<table> results_on(std::size_t threads, product_size size) {
    nnet::thread_pool pool{threads};
    nnet::cpu backend{pool};
    generator random{3};
    const table a = random.values(size.rows, size.depth);
    const table b = random.values(size.depth, size.columns);
    const nnet::matrix<float> x{a.size() > b.size() ? a : b};
    nnet::matrix<float> shifted = x;
    nnet::matrix<float> squashed = x;
    nnet::matrix<float> sums(1, x.columns());
    nnet::evaluate(backend, shifted, x - row_sum(x));
    nnet::evaluate(backend, squashed, tanh(x * x + x));
    nnet::sum_columns(backend, x.shape(), x, assign(sums, expr::result));
    return {multiplied(backend, {&a}, {&b, true}), multiplied(backend, {&a, true}, {&b}),
            exact(shifted), exact(squashed), exact(sums)};
}

TEST_CASE("kernels give the same bits on 1, 2 and 7 threads") {
    // Tall, wide, and with few rows: each is cut in its own way, and is work enough for 7.
    for (const product_size size : {product_size{301, 21, 530}, {29, 1100, 110}, {2, 60001, 16}}) {
        CAPTURE(size.rows);
        const auto alone = results_on(1, size);
        CHECK((results_on(2, size) == alone));
        CHECK((results_on(7, size) == alone));
    }
}

bool flushes_denormals() {
    const volatile float small = 1e-30F;
    const volatile float result = small * 1e-10F;
    return result == 0;
}

/// A program that is linked with -Ofast starts out flushing denormals.
class default_mode {
public:
    default_mode() {
        std::fegetenv(&before_);
        std::fesetenv(FE_DFL_ENV);
    }
    default_mode(const default_mode&) = delete;
    default_mode& operator=(const default_mode&) = delete;
    ~default_mode() { std::fesetenv(&before_); }

private:
    std::fenv_t before_{};
};

TEST_CASE("denormals count as zero inside a call, and the caller's mode is kept") {
    const default_mode mode;
    nnet::cpu backend;
    const nnet::matrix<float> x{{1e-40F, 1e-30F}};
    nnet::matrix<float> y(1, 2);
    nnet::evaluate(backend, y, x * per_column(nnet::matrix<float>{{1e30F, 1e-10F}}));
    CHECK(exact(y) == table(1, 2));
    nnet::multiply(backend, nnet::matrix<float>{{1e-10F}}, x, assign(y, expr::result));
    CHECK(exact(y) == table(1, 2));
    CHECK_FALSE(flushes_denormals());
    {
        const nnet::detail::flush_denormals callers_own;
        nnet::evaluate(backend, y, x);
        CHECK(flushes_denormals());
    }
    CHECK_FALSE(flushes_denormals());
}

TEST_CASE("workers flush denormals for the backend's tasks alone, even if those throw") {
    const default_mode mode;
    nnet::thread_pool pool{3};
    nnet::cpu backend{pool};
    std::atomic<int> flushing = 0;
    meeting in_backend{3};
    const auto backend_task = [&](std::size_t /*index*/, std::size_t /*worker*/) {
        flushing += flushes_denormals() ? 1 : 0;
        in_backend.arrive_and_wait();
        throw std::range_error{"from a task"};
    };
    CHECK_THROWS_AS(nnet::detail::kernels_of(backend).share(3, backend_task), std::range_error);
    CHECK(flushing.exchange(0) == 3);

    meeting in_pool{3};
    pool.run(3, [&](std::size_t /*index*/, std::size_t /*worker*/) {
        flushing += flushes_denormals() ? 1 : 0;
        in_pool.arrive_and_wait();
    });
    CHECK(flushing.load() == 0);
}

} // namespace
} // namespace test
