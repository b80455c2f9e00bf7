# Writes a C++ source that holds text files, so that the programs find them from any directory.
# Run as a script with ROOT, FILES (paths relative to ROOT, separated by commas), CHART_JS (a path,
# or empty) and OUTPUT.
string(REPLACE "," ";" FILES "${FILES}")
set(entries "")
function(embed name source)
  file(READ ${source} text)
  set(entries "${entries}    {\"${name}\", R\"embedded(${text})embedded\"sv},\n" PARENT_SCOPE)
endfunction()
foreach(path IN LISTS FILES)
  embed(${path} ${ROOT}/${path})
endforeach()
if(CHART_JS)
  embed(vendor/chart.js ${CHART_JS})
endif()
file(WRITE ${OUTPUT} "#include \"sim/support/shipped.hpp\"
std::span<const ringcast::ShippedFile> ringcast::shipped_files() {
  using namespace std::string_view_literals;
  static constexpr ShippedFile kFiles[] = {
${entries}  };
  return kFiles;
}
")
