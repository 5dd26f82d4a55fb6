// The report as a page: the program beside its CUDA, then the notes and the pictures.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "compiler/inspect/facts.h"
#include "compiler/inspect/page_assets.h"
#include "compiler/inspect/pictures.h"

namespace kiln::inspect {
namespace {

std::vector<std::string> read_lines(std::istream&& text) {
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line.erase(line.find_last_not_of('\r') + 1));
  return lines;
}

/// Nothing, unless `path` is a plain file of a source's size.
std::vector<std::string> read_source(const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) > 4 << 20 || error) return {};
  return read_lines(std::ifstream(path));
}

class Page {
 public:
  explicit Page(const Subject& subject) : subject_(subject), report_(subject.program.report) {}

  std::string render() {
    const std::string name = escape(subject_.program.signature.name), arch = escape(subject_.program.arch);
    // The program's pane comes last, once every part has named the lines that it points at.
    const std::string cuda = cuda_pane();
    std::string rest = notes();
    rest += pipeline();
    rest += tiles();
    return fmt::format(
        R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{0} for {1}</title>
<style>{2}</style>
<h1>{0} <small>for {1}</small></h1>
<dl>{3}</dl>
<nav><a href="#source">Source</a><a href="#notes">Instructions and remarks</a><a href="#pipeline">Pipeline</a><a href="#tiles">Tiles</a></nav>
<h2 id="source">Source <small>Click a marked line to see its other side, and again for the next place.</small></h2>
<div class="panes"><section class="pane" id="program">
{4}</section><section class="pane" id="cuda">
{5}</section></div>
{6}<script>{7}</script>
</html>
)",
        name, arch, page_style, facts(), program_pane(), cuda, rest, page_script);
  }

 private:
  struct File {
    std::string path;
    std::set<int> lines;  // that something points at
  };

  static std::string id(std::size_t file, int line) { return fmt::format("f{}-{}", file, line); }

  /// The id of the author's line, which the program's pane will then show as linked.
  std::string place(const SourceLine& where) {
    auto file = std::ranges::find(files_, where.file, &File::path);
    if (file == files_.end()) file = files_.insert(file, {where.file});
    file->lines.insert(where.line);
    return id(file - files_.begin(), where.line);
  }

  std::string link(const SourceLine& where) {
    if (where.line <= 0) return {};
    return fmt::format(R"(<a href="#{0}" data-place="{0}">{1}</a>)", place(where), escape(describe_place(where)));
  }

  static std::string code_line(int number, std::string_view attributes, std::string_view text) {
    return fmt::format("<div data-number=\"{}\"{}>{}</div>\n", number, attributes, escape(text));
  }

  std::string facts() const {
    std::string html;
    for (const auto& [label, value] : summary(subject_)) {
      html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", label, escape(value));
    }
    return html;
  }

  std::string cuda_pane() {
    const std::vector<SourceLine>& origins = subject_.program.lines;
    int index = 0;
    const auto numbered = [&](std::string_view part) {
      std::string html;
      for (const std::string& text : read_lines(std::istringstream(std::string(part)))) {
        const bool known = index < std::ssize(origins) && origins[index].line > 0;
        html += code_line(index + 1, known ? fmt::format(R"( data-place="{}")", place(origins[index])) : "", text);
        ++index;
      }
      return html;
    };
    const runtime::SourceParts parts = runtime::parts_of(subject_.program.source);
    std::string html = "<h3>CUDA</h3>\n" + numbered(parts.comment);
    html += "<details><summary>The prelude</summary>\n" + numbered(parts.prelude) + "</details>\n";
    return html + numbered(parts.kernel);
  }

  std::string program_pane() const {
    std::string html;
    for (std::size_t index = 0; index < files_.size(); ++index) {
      const File& file = files_[index];
      const std::vector<std::string> source = read_source(file.path);
      std::map<int, std::string_view> shown;
      for (const int number : file.lines) shown[number] = "(this line cannot be read here)";
      for (int number = 0; const std::string& text : source) shown[++number] = text;
      html += fmt::format("<h3>{}</h3>\n", escape(file.path));
      for (const auto& [number, text] : shown) {
        const std::string attributes = fmt::format(R"( id="{0}" data-place="{0}")", id(index, number));
        html += code_line(number, file.lines.contains(number) ? attributes : "", text);
      }
    }
    return html;
  }

  std::string notes() {
    std::string html = "<section id=\"notes\">\n";
    for (const Section& section : sections(subject_)) {
      html += fmt::format("<h2>{}{}</h2><table>\n", section.title, section.notes.empty() ? " <small>none</small>" : "");
      for (const runtime::Note& note : section.notes) {
        html += fmt::format("<tr><td>{}</td><td>{}</td></tr>\n", link(note.where), escape(note.text));
      }
      html += "</table>\n";
    }
    return html + "</section>\n";
  }

  std::string pipeline() {
    std::string html = "<h2 id=\"pipeline\">Pipeline</h2>\n";
    std::map<int, std::vector<std::string_view>> rings;
    for (const runtime::TileReport* tile : shared_tiles(report_)) {
      if (tile->stages > 1) rings[tile->stages].push_back(tile->name);
    }
    for (const auto& [stages, names] : rings) html += ring_figure(fmt::to_string(fmt::join(names, ", ")), stages);

    // Roles stand side by side, as they run; the steps of the whole block get a row of their own.
    for (auto step = report_.schedule.begin(); step != report_.schedule.end();) {
      const bool whole_block = step->role == "block";
      html += "<div class=\"roles\">";
      while (step != report_.schedule.end() && (step->role == "block") == whole_block) {
        const std::string& role = step->role;
        html += fmt::format("<section><h3>{}</h3>\n", escape(role));
        for (; step != report_.schedule.end() && step->role == role; ++step) html += schedule_step(*step);
        html += "</section>";
      }
      html += "</div>\n";
    }
    return html;
  }

  std::string schedule_step(const runtime::ScheduleStep& step) {
    std::string indent;
    for (int level = 0; level < step.depth; ++level) indent += "<i></i>";
    return fmt::format("<div class=\"step\">{0}<span class=\"kind {1}\">{1}</span><span>{2}</span>{3}</div>\n", indent,
                       escape(step.kind), escape(step.note.text), link(step.note.where));
  }

  std::string tiles() {
    std::string html = "<h2 id=\"tiles\">Tiles</h2>\n";
    if (!shared_tiles(report_).empty()) html += shared_map_figure(report_, subject_.resources.shared_bytes);
    html += "<div class=\"figures\">";
    for (const runtime::TileReport& tile : report_.tiles) {
      html += fmt::format("<section><h3>{} <small>{}, {}</small> {}</h3>\n", escape(tile.name), describe_type(tile),
                          tile.shared ? "shared" : "fragment", link(tile.where));
      html += fmt::format("<div class=\"quiet\">{}</div>\n", describe_storage(tile));
      if (!tile.shared) {
        html += fmt::format("<div class=\"quiet\">Registers: {}.<br>Lanes: {}. Warps: {}.</div>\n",
                            describe_digits(tile.reg), describe_digits(tile.lane), describe_digits(tile.warp));
      }
      html += fmt::format("<div class=\"figures\">{}</div></section>\n", layout_figures(tile));
    }
    return html + "</div>\n";
  }

  const Subject& subject_;
  const runtime::Report& report_;
  std::vector<File> files_;
};

}  // namespace

std::string html_report(const Subject& subject) { return Page(subject).render(); }

}  // namespace kiln::inspect
