# Run by cpack on the installed trees, before it packs them: what Debian's policy adds.
string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
foreach(component IN LISTS CPACK_COMPONENTS_ALL)
    string(TOUPPER ${component} key)
    set(name ${CPACK_DEBIAN_${key}_PACKAGE_NAME})
    set(share ${CPACK_TEMPORARY_DIRECTORY}/${component}/usr/share)
    set(changelog ${share}/doc/${name}/changelog.Debian)
    file(WRITE ${changelog}
        "${name} (${CPACK_PACKAGE_VERSION}-${CPACK_DEBIAN_PACKAGE_RELEASE}) unstable; urgency=medium\n\n"
        "  * See /usr/share/doc/ossl-gpu/docs/changelog.md.\n\n"
        " -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")
    file(GLOB_RECURSE pages ${share}/man/*)
    execute_process(COMMAND gzip -9 --no-name --force ${changelog} ${pages} COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND chmod -R u=rwX,go=rX ${share}/.. COMMAND_ERROR_IS_FATAL ANY)
endforeach()
