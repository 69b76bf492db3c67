# What `cmake --install` and the Debian package hold. python/CMakeLists.txt lays out the wheel.
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(${VARHOLD_PROGRAMS} PROPERTIES
                      INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/../lib")
set_target_properties(${VARHOLD_LIBRARIES} ${VARHOLD_MODULES} PROPERTIES INSTALL_RPATH "$ORIGIN")
# Else CMake pads the build's search path with an empty entry, which means the current folder.
set_target_properties(${VARHOLD_PROGRAMS} ${VARHOLD_LIBRARIES} ${VARHOLD_MODULES} PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON)

# Until 1.0, each minor version may change the ABI.
set_target_properties(${VARHOLD_LIBRARIES} PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(varhold-graph PROPERTIES EXPORT_NAME graph)

install(TARGETS ${VARHOLD_LIBRARIES} EXPORT varhold INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${VARHOLD_PROGRAMS} ${VARHOLD_MODULES} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/varhold TYPE INCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION ${CMAKE_INSTALL_DATAROOTDIR})
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY packaging/slurm packaging/kubernetes DESTINATION ${CMAKE_INSTALL_DOCDIR}/packaging)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/varhold)
install(EXPORT varhold NAMESPACE varhold:: FILE varhold-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(varhold-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/varhold-config-version.cmake DESTINATION ${package_folder})

# Paths from the file's own folder, so that `cmake --install --prefix` needs no new configuration.
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(library ${VARHOLD_LIBRARIES})
  configure_file(cmake/${library}.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# `cpack` makes the Debian package. Configure with -DCMAKE_INSTALL_PREFIX=/usr for that.
install(FILES packaging/deb/varhold.service DESTINATION /lib/systemd/system
        COMPONENT debian EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_BINARY_DIR}/share/zsh/site-functions/_varhold
        DESTINATION share/zsh/vendor-completions COMPONENT debian EXCLUDE_FROM_ALL)
install(FILES packaging/deb/defaults DESTINATION /etc/default RENAME varhold
        COMPONENT debian EXCLUDE_FROM_ALL)
set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL Unspecified debian)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The varhold developers")
set(CPACK_PACKAGE_DESCRIPTION
    "The server, the command line, and the C libraries with their headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DEPENDS adduser)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/deb/)
include(CPack)
