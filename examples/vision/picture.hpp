// Reads a JPEG or a PNG as the row that the networks take.
#pragma once

#include <gdk-pixbuf/gdk-pixbuf.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <nnet/images.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "networks.hpp"

namespace vision {

struct release {
    void operator()(GdkPixbuf* picture) const { g_object_unref(picture); }
    void operator()(GError* error) const { g_error_free(error); }
};

using picture = std::unique_ptr<GdkPixbuf, release>;

/// The largest square at its centre, upright, and scaled to the networks' size.
inline picture centre_of(const std::filesystem::path& path) {
    GError* fault = nullptr;
    const picture stored{gdk_pixbuf_new_from_file(path.c_str(), &fault)};
    if (const std::unique_ptr<GError, release> error{fault})
        throw std::runtime_error{path.string() + ": " + error->message};
    const picture upright{gdk_pixbuf_apply_embedded_orientation(stored.get())};
    const int width = gdk_pixbuf_get_width(upright.get());
    const int height = gdk_pixbuf_get_height(upright.get());
    const int least = std::min(width, height);
    const picture square{gdk_pixbuf_new_subpixbuf(upright.get(), (width - least) / 2,
                                                  (height - least) / 2, least, least)};
    return picture{gdk_pixbuf_scale_simple(square.get(), side, side, GDK_INTERP_BILINEAR)};
}

/// Appends its red, green and blue bytes. What is transparent becomes white.
inline void read_picture(const std::filesystem::path& path, std::vector<guchar>& bytes) {
    const picture square = centre_of(path);
    const auto step = static_cast<std::size_t>(gdk_pixbuf_get_n_channels(square.get()));
    const auto stride = static_cast<std::size_t>(gdk_pixbuf_get_rowstride(square.get()));
    for (std::size_t y = 0; y < side; ++y) {
        for (std::size_t x = 0; x < side; ++x) {
            const guchar* const pixel =
                gdk_pixbuf_read_pixels(square.get()) + y * stride + x * step;
            const int cover = step == 4 ? pixel[3] : 255;
            for (const guchar value : std::span{pixel, 3})
                bytes.push_back(static_cast<guchar>(255 - (255 - value) * cover / 255));
        }
    }
}

/// Both networks were trained on pixels with ImageNet's mean and deviation taken out.
inline matrix<float> as_rows(const std::vector<guchar>& bytes) {
    return image_rows(
        bytes,
        {side, side, 3, channel_order::last, {{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}}});
}

} // namespace vision
