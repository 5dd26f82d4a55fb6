// Reads the command line. Everything that is wrong whatever the file holds is found here, before anything is built.
#include <fmt/format.h>
#include <kiln/error.h>
#include <kiln/ops/by_name.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <atomic>

#include "compiler/targets/target.h"
#include "runtime/support/suggest.h"
#include "tools/kilnc/files.h"
#include "tools/kilnc/numbers.h"
#include "tools/kilnc/request.h"

namespace kiln::kilnc {
namespace {

namespace fs = std::filesystem;
using Command = Request::Command;
using Words = std::vector<std::string>;

struct Manual {
  const char *name, *purpose, *examples;
};

constexpr Manual emit_manual = {
    "kilnc", "Compiles a Kiln kernel. `kilnc run` runs one, `kilnc tune` tunes one, and `kilnc op` takes an operator.",
    R"(Examples:
  kilnc matmul.cpp --arch sm_80 -D block_m=64           print the CUDA source
  kilnc matmul.cpp --emit report                        what the compiler chose, and why
  kilnc matmul.cpp --emit html -o matmul.html           the same as a page, with pictures
  kilnc matmul.cpp --emit lib --arch sm_80,sm_90a -o gen
                                                        gen/matmul.h and gen/matmul.c
  kilnc run matmul.cpp A=a.npy B=b.npy C=c.npy          more: kilnc run --help
  kilnc tune matmul.cpp -D stages=2,3,4 A=a.npy B=b.npy more: kilnc tune --help)"};

constexpr Manual run_manual = {
    "kilnc run", "Runs a kernel once: reads its inputs, writes its outputs and rewrites its inouts.", R"(Examples:
  kilnc run matmul.cpp A=a.npy B=b.npy C=c.npy
  kilnc run matmul.cpp --device emulator --arch sm_75 --completion late A=a.npy B=b.npy C=c.npy
  kilnc run fill.cpp N=1000 value=0.5 Y=y.npy           a dim and a scalar

bf16 is stored as uint16, 8-bit floats as uint8, and 4-bit types packed in uint8 along the last axis.)"};

constexpr Manual tune_manual = {
    "kilnc tune", "Tries each combination of parameters, checks its result, and records the fastest.", R"(Examples:
  kilnc tune matmul.cpp -D block_n=64,128,256 -D stages=2,3,4 A=a.npy B=b.npy
  kilnc tune matmul.cpp -D in=bf16 -D block_k=32,64 -o tuned.json A=a.npy B=b.npy)"};

constexpr Manual op_manual = {"kilnc op", "Prints the kernels of an operator's call, or runs it on files.", R"(Examples:
  kilnc op gemm a=bf16:16x4096 b=bf16:28672x4096.T out=bf16:16x14336 --hooks mlp.cpp epilogue=swiglu --emit report
  kilnc op attention q=q.npy k=k.npy v=v.npy out=f16:1x8x512x64:out.npy --hooks masks.cpp mask=same mask.0=ids.npy
  kilnc op gemm a=bf16:Mx4096 b=bf16:6144x4096.T out=bf16:Mx6144 --emit lib --name qkv -o gen

A tensor is TYPE:SHAPE, or [TYPE:]FILE.npy, or for a new output TYPE:SHAPE:FILE.npy. A last .T transposes it.)"};

/// Splits `NAME=VALUE`, the form that `what` must have.
std::pair<std::string, std::string> split_pair(const std::string& text, std::string_view what) {
  const std::size_t sign = text.find('=');
  if (sign == 0 || sign == std::string::npos || sign + 1 == text.size()) {
    throw UsageError(fmt::format("'{}' should have the form {}", text, what));
  }
  return {text.substr(0, sign), text.substr(sign + 1)};
}

void check_choice(std::string_view what, const std::string& word, const Words& choices) {
  if (std::ranges::count(choices, word)) return;
  throw UsageError(fmt::format("there is no {} '{}'\n  help: {}", what, word, suggest(word, choices)));
}

/// Reads `NAME:fact=value,...`.
OperandFacts parse_operand(const std::string& text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string::npos) throw UsageError(fmt::format("'{}' should have the form NAME:FACT=VALUE,...", text));
  OperandFacts facts{text.substr(0, colon)};
  for (const std::string& item : CLI::detail::split(text.substr(colon + 1), ',')) {
    const auto [fact, value] = split_pair(item, "FACT=VALUE");
    check_choice("operand fact", fact, {"unit_axis", "alignment", "whole_rows", "long_axis"});
    if (fact == "unit_axis") {
      check_choice("unit axis", value, {"none", "0", "1", "2", "3", "4", "5", "6", "7"});
      facts.unit_axis = parse_number<int>(value).value_or(OperandFacts::no_axis);
    } else if (fact == "alignment") {
      check_choice("alignment", value, {"1", "2", "4", "8", "16"});
      facts.alignment = std::stoi(value);
    } else {
      check_choice("truth value", value, {"true", "false"});
      (fact == "whole_rows" ? facts.whole_rows : facts.long_axis) = value == "true";
    }
  }
  return facts;
}

class Parser {
 public:
  explicit Parser(Command command)
      : manual_(command == Command::run    ? run_manual
                : command == Command::tune ? tune_manual
                : command == Command::op   ? op_manual
                                           : emit_manual),
        app_(manual_.purpose, manual_.name) {
    request_.command = command;
    app_.footer(std::string(manual_.examples) +
                "\n\nExit status: 0 success, 1 a mistake in the program or its data, 2 wrong usage.");
    app_.set_version_flag("--version", "kilnc " KILNC_VERSION, "Print the version and exit");
    app_.get_formatter()->column_width(28);
    app_.allow_extras();
    if (command == Command::op) {
      add_operator_options();
      return;
    }
    add_kernel_options();
    if (command != Command::emit) add_device_options();
    if (command == Command::tune) {
      add_tuning_options();
    } else {
      add_output_options();
    }
  }

  std::optional<Request> parse(Words words) {
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::Success& done) {
      app_.exit(done);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
    refuse_extras();
    if (request_.command == Command::op) {
      check_choice("operator", request_.operator_name, ops::operator_names());
    } else if (request_.command == Command::emit && request_.emit == "launcher") {
      if (!file_.empty() || output_.empty()) throw UsageError("--emit launcher takes only -o FOLDER");
      return Request{.command = Command::launcher, .output = output_};
    } else if (file_.empty()) {
      throw UsageError(fmt::format("no FILE is given\n  help: see {} --help", manual_.name));
    }
    request_.file = file_;
    read_parameters();
    read_archs();
    if (request_.command != Command::emit) read_device();
    if (request_.command != Command::tune) read_output();
    for (const std::string& operand : operands_) request_.compile.operands.push_back(parse_operand(operand));
    if (list_) request_.command = Command::list;
    return request_;
  }

 private:
  template <class Target>
  CLI::Option* option(const char* name, Target& target, const char* form, const char* help) {
    return app_.add_option(name, target, help)->option_text(form)->allow_extra_args(false);
  }

  void add_kernel_options() {
    const bool tuning = request_.command == Command::tune;
    option("FILE", file_, " ", "A .cpp file with KILN_EXPORTs, or a .mlir file from --emit mlir");
    option("--kernel", request_.kernel, "NAME", "Which kernel, if the file offers several; a list for lib");
    app_.add_flag("--list", list_, "Print the names of the file's kernels and exit");
    option("-D", defines_, tuning ? "NAME=VALUE,..." : "NAME=VALUE",
           tuning ? "The values to try for a parameter" : "Sets a parameter of the kernel");
    option("-I", request_.include_folders, "FOLDER", "Searches FOLDER for the headers of a .cpp");
    option("--arch", request_.archs, "ARCH",
           request_.command == Command::emit ? "sm_75, sm_80, sm_86, sm_89, sm_90a (default) or later; a list for lib"
                                             : "The target; by default the GPU's own, else sm_90a")
        ->delimiter(',');
    app_.add_flag("--precise", request_.compile.precise, "No fused multiply-add or fast math");
    app_.add_option_function<std::string>(
            "--schedule", [this](const std::string& words) { request_.compile.schedule = Schedule::parse(words); },
            "Override how blocks are placed, such as cluster=2x2,splits=4")
        ->type_name("WORDS");
    app_.add_flag("--line-info", request_.compile.line_info, "Let Nsight and debuggers point at FILE's lines");
    app_.add_flag_callback(
        "--no-cache", [&] { request_.compile.cache = false; }, "Build FILE, run the passes and NVRTC afresh");
  }

  void add_operator_options() {
    option("OPERATOR", request_.operator_name, " ", "Its name, such as gemm")->required();
    option("--hooks", file_, "FILE", "A .cpp file with KILN_EXPORT_HOOKs");
    option("-D", defines_, "NAME=VALUE", "Overrides one of the operator's choices");
    option("-I", request_.include_folders, "FOLDER", "Searches FOLDER for the headers of FILE");
    option("--arch", request_.archs, "ARCH", "By default sm_90a, or the GPU's own when running on one; a list for lib")
        ->delimiter(',');
    add_device_options();
    option("--emit", request_.emit, "KIND", "cuda (default without files), ptx, cubin, report, html or lib");
    add_library_options();
    option("--launch", request_.launch, "NUMBER", "Which launch to emit, if the call has several")
        ->check(CLI::PositiveNumber);
    add_destinations();
  }

  void add_library_options() {
    library_options_ = {
        option("--name", request_.library_name, "NAME", "Names a lib's files, and the functions if it has one set"),
        option("--records", request_.records, "FILE", "Builds the winners of these tuning records into a lib"),
        option("--tuned-on", request_.tuned_on, "GPU", "Takes only the records of the GPU with this name"),
        app_.add_flag("--shared-launcher", request_.shares_launcher, "Leaves a lib's launcher to --emit launcher")};
    library_options_[2]->needs(library_options_[1]);
  }

  void add_destinations() {
    option("-o,--output", output_, "PATH", "Where --emit writes; by default standard output");
    option("--prelude", request_.prelude, "HEADER", "Moves the CUDA's types and functions to a header of their own");
  }

  void add_output_options() {
    if (request_.command == Command::emit) {
      request_.emit = "cuda";
      option("--emit", request_.emit, "KIND", "cuda (default), ptx, cubin, mlir, report, html, lib or launcher");
      add_library_options();
      option("--operand", operands_, "NAME:FACTS", "Another variant, as in B:unit_axis=0,alignment=4,whole_rows=false");
      app_.add_flag("--wide-indices", request_.compile.wide_indices,
                    "The variant for sizes at which i32 could overflow");
    } else {
      option("--emit", request_.emit, "KIND", "Also write the variant that runs: cuda, ptx, cubin, mlir, report, html");
    }
    add_destinations();
    app_.add_flag("--print-ir", print_ir_, "Print the IR after each pass to standard error");
    option("--dump-ir", ir_folder_, "FOLDER", "Write the IR after each pass to a file of its own");
  }

  void add_device_options() {
    app_.add_option("ARGUMENTS", bindings_,
                    request_.command == Command::op ? "NAME=TENSOR, NAME=HOOK, or NAME=VALUE for an option"
                                                    : "NAME=FILE.npy for a tensor; NAME=NUMBER for a scalar or a dim")
        ->option_text("...");
    DeviceOptions& device = request_.device_options;
    option("--device", request_.device, "DEVICE", "gpu, emulator or reference; by default the GPU if there is one");
    option("--gpu", device.gpu_index, "INDEX", "Which GPU")->check(CLI::Range(0, 1023));
    option("--completion", completion_, "WHEN", "When the emulator ends async operations: random, early or late");
    option("--seed", device.seed, "NUMBER", "Of the emulator's random choices");
    option("--sm-count", device.sm_count, "NUMBER", "Of the emulator or the reference")->check(CLI::Range(1, 4096));
  }

  void add_tuning_options() {
    option("-o,--records", output_, "FILE", "The JSON file that keeps the winners");
    option("--tolerance", request_.tolerance, "NUMBER", "How far results may differ, as a share of the largest")
        ->check(CLI::Range(0.0, 1.0));
  }

  void refuse_extras() {
    Words extras = app_.remaining();
    std::erase(extras, "--");
    if (extras.empty()) return;
    const std::string& word = extras.front();
    if (word.starts_with('-')) {
      Words names;
      for (const CLI::Option* known : app_.get_options()) {
        if (known->nonpositional()) names.push_back(known->get_name());
      }
      check_choice("option", word.substr(0, word.find('=')), names);
    }
    if (request_.command != Command::op && !fs::exists(file_) && !fs::path(file_).has_extension())
      check_choice("command", file_, {"run", "tune", "op"});
    throw UsageError(fmt::format("'{}' was not expected{}", word,
                                 word.find('=') == std::string::npos
                                     ? ": kilnc takes one FILE"
                                     : "\n  help: -D sets a parameter, and `kilnc run` takes arguments"));
  }

  void read_parameters() {
    for (const std::string& define : defines_) {
      const auto [name, value] = split_pair(define, "NAME=VALUE");
      std::erase_if(request_.choices, [&name = name](const auto& choice) { return choice.first == name; });
      request_.choices.emplace_back(name, CLI::detail::split(value, ','));
      request_.params.set(name, value);
    }
  }

  void read_archs() {
    for (const std::string& arch : request_.archs) {
      try {
        compiler::Target::named(arch);
      } catch (const Error& error) {
        throw UsageError(error.what());
      }
    }
    if (request_.archs.size() > 1 && request_.emit != "lib") throw UsageError("only --emit lib takes several targets");
  }

  void read_device() {
    if (request_.device != "best") check_choice("device", request_.device, {"gpu", "emulator", "reference"});
    check_choice("completion", completion_, {"random", "early", "late"});
    using enum DeviceOptions::Completion;
    request_.device_options.completion = completion_ == "early" ? early : completion_ == "late" ? late : random;
    if (!request_.archs.empty()) request_.device_options.arch = request_.archs.front();
    for (const std::string& binding : bindings_) {
      const auto [entry, fresh] = request_.bindings.insert(split_pair(binding, "NAME=FILE.npy or NAME=NUMBER"));
      if (!fresh) throw UsageError(fmt::format("{} is given twice", entry->first));
    }
    if (request_.command == Command::tune) request_.records = output_;
  }

  void read_output() {
    const std::string& kind = request_.emit;
    if (output_ != "-") request_.output = output_;
    if (request_.command == Command::emit || !kind.empty()) {
      Words kinds = {"cuda", "ptx", "cubin", "mlir", "report", "html"};
      if (request_.command != Command::run) kinds.emplace_back("lib");
      if (request_.command == Command::op) std::erase(kinds, "mlir");
      check_choice("--emit kind", kind, kinds);
    } else if (!output_.empty() && request_.command != Command::op) {
      throw UsageError("-o needs --emit; a tensor's file is given as NAME=FILE.npy");
    }
    if (kind != "cuda" && !request_.prelude.empty()) throw UsageError("--prelude needs --emit cuda");
    if (kind == "lib" && request_.output.empty()) throw UsageError("--emit lib needs -o FOLDER");
    for (const CLI::Option* given : library_options_) {
      if (kind != "lib" && given->count() > 0) throw UsageError(given->get_name() + " needs --emit lib");
    }
    if (kind == "cubin" && output_.empty() && isatty(STDOUT_FILENO)) {
      throw UsageError("a cubin is not text\n  help: give -o FILE");
    }
    if (!print_ir_ && ir_folder_.empty()) return;
    request_.compile.after_pass = [print = print_ir_, folder = fs::path(ir_folder_),
                                   count = std::make_shared<std::atomic<int>>()](std::string_view pass,
                                                                                 std::string_view ir) {
      if (print) fmt::print(stderr, "// ----- after {}\n{}\n", pass, ir);
      if (folder.empty()) return;
      fs::create_directories(folder);
      const fs::path path = folder / fmt::format("{:02}-{}.mlir", ++*count, pass);
      claim(path, "--dump-ir");
      write_files({{path, std::string(ir)}});
    };
  }

  const Manual& manual_;
  CLI::App app_;
  Request request_;
  std::vector<CLI::Option*> library_options_;
  std::string file_, output_, ir_folder_, completion_ = "random";
  Words defines_, operands_, bindings_;
  bool list_ = false, print_ir_ = false;
};

}  // namespace

std::optional<Request> parse_command_line(std::vector<std::string> words) {
  const std::string first = words.empty() ? "" : words.front();
  const Command command = first == "run"    ? Command::run
                          : first == "tune" ? Command::tune
                          : first == "op"   ? Command::op
                                            : Command::emit;
  if (command != Command::emit) words.erase(words.begin());
  return Parser(command).parse(std::move(words));
}

}  // namespace kiln::kilnc
