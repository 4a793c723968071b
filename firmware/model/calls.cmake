# Turns a manifest's description of the entry points into the macros that adapter.c expands:
# TINYSEC_ and a role's name is the call that plays that role.
function(tinysec_write_calls manifest path)
  string(JSON name GET "${manifest}" name)
  string(JSON version GET "${manifest}" version)
  string(TOUPPER "${name}" NAME)
  set(text "#include <${name}.h>\n#define TINYSEC_MACRO_PREFIX ${NAME}_\n")
  if(version EQUAL 1)
    string(JSON kind GET "${manifest}" kind)
    set(kinds classifier detector stream)
    list(FIND kinds "${kind}" number)
    file(WRITE "${path}" "${text}#define TINYSEC_PREFIX ${name}_\n"
      "#define TINYSEC_KIND ${number}\n"
      "#include \"${CMAKE_CURRENT_FUNCTION_LIST_DIR}/format-1.h\"\n")
    return()
  elseif(NOT version EQUAL 2)
    message(FATAL_ERROR "The export has format ${version}, and this reads 1 and 2. Upgrade tinysec.")
  endif()

  foreach(field kind_number row_bytes state stateful variables)
    string(JSON ${field} GET "${manifest}" interface ${field})
  endforeach()
  string(COMPARE EQUAL "${stateful}" ON stateful)
  string(APPEND text "#define TINYSEC_KIND ${kind_number}\n#define TINYSEC_ROW_BYTES ${row_bytes}\n"
    "#define TINYSEC_STATE ${state}\n#define TINYSEC_STATEFUL ${stateful}\n"
    "#define TINYSEC_VARIABLES ${variables}\n")

  string(JSON count LENGTH "${manifest}" interface entry_points)
  math(EXPR last "${count} - 1")
  foreach(index RANGE ${last})
    foreach(field name role returns arguments)
      string(JSON ${field} GET "${manifest}" interface entry_points ${index} ${field})
    endforeach()
    if(NOT arguments STREQUAL "")
      string(TOUPPER "${role}" ROLE)
      set(call "${name}(${arguments})")
      if(returns STREQUAL "int32_t")
        string(PREPEND call "answer = ")
      endif()
      string(APPEND text "#define TINYSEC_${ROLE} ${call}\n")
    endif()
  endforeach()
  file(WRITE "${path}" "${text}")
endfunction()
