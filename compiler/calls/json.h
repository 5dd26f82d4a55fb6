// The operators' answers as JSON, for bindings. <kiln/ops/c_api.h> lists the members.
#pragma once

#include <kiln/ops.h>

#include <string>
#include <string_view>

namespace kiln::ops {

std::string plan_json(const Plan& plan);
/// The entries of the operator `name`, or of all. With operands, each also says why it would refuse them.
std::string catalogue_json(const Device& device, std::string_view name, const Arguments& arguments);
std::string tuning_json(const TuneResult& result);

}  // namespace kiln::ops
