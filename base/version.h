#pragma once

// Ramify's version, such as "1.2.0".

#include <string_view>

namespace ramify {

std::string_view version();

}  // namespace ramify
