# The Python package. In a build folder, PYTHONPATH=BUILD/python imports it with no install.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
set(package ${CMAKE_CURRENT_BINARY_DIR}/varhold)

file(MAKE_DIRECTORY ${package}/torch)
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} varhold/*.py)
foreach(file ${python_files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()

# The stable ABI lets one build serve every Python from 3.11 on.
function(varhold_extension name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(python${name} SHARED ${sources})
  target_compile_definitions(python${name} PRIVATE Py_LIMITED_API=0x030B0000)
  target_include_directories(python${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(python${name} PRIVATE Python::SABIModule PkgConfig::BASE ${ARGN})
  set_target_properties(python${name} PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX .abi3.so
                        LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN:$ORIGIN/lib")
endfunction()

varhold_extension(_store native varhold)
varhold_extension(_graph native/graph python_store varhold-graph)

# A wheel holds the libraries and the program too.
if(SKBUILD)
  set_target_properties(${VARHOLD_PROGRAMS} ${VARHOLD_LIBRARIES} ${VARHOLD_MODULES}
          PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  install(TARGETS python_store python_graph LIBRARY DESTINATION varhold)
  install(TARGETS ${VARHOLD_PROGRAMS} ${VARHOLD_LIBRARIES} ${VARHOLD_MODULES}
          LIBRARY DESTINATION varhold/lib
          RUNTIME DESTINATION varhold/bin)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION varhold)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/share DESTINATION ${SKBUILD_DATA_DIR})
  install(PROGRAMS command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME varhold)
endif()
