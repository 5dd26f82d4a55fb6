// `kilnc run`: one launch on .npy files.
#include <fmt/format.h>

#include "compiler/frontend/kernel_data.h"
#include "compiler/jit/dispatcher.h"
#include "tools/kilnc/arguments.h"
#include "tools/kilnc/request.h"

namespace kiln::kilnc {

Device choose_device(const Request& request) {
  const Device device = Device::named(request.device, request.device_options);
  if (request.device == "best") fmt::print(stderr, "kilnc: running on {}\n", device.description());
  return device;
}

void run(const Request& request, const Kernel& kernel) {
  const Device device = choose_device(request);
  const Arguments arguments(compiler::signature_of(kernel), request.bindings, device, Arguments::Outputs::saved);
  const Function function = device.compile(kernel, request.compile);
  if (const std::string fault = function.why_not(arguments.list()); !fault.empty()) throw Error(fault);

  Request variant = request;
  variant.archs = {device.arch()};
  variant.compile.operands = arguments.facts();
  variant.compile.wide_indices = function.dispatcher().is_wide(arguments.list());
  // The reference needs no passes, but it should refuse what the target refuses.
  if (device.kind() == Device::Kind::reference) compile(kernel, device.arch(), variant.compile);
  // Before the launch, so that the source is there to read if the emulator finds a fault.
  variant.compile.after_pass = nullptr;
  if (!request.emit.empty()) emit(variant, kernel);

  function.launch(arguments.list());
  device.synchronize();
  arguments.save();
}

}  // namespace kiln::kilnc
