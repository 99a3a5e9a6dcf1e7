SECTIONS {
  .text.files : { *(.text.*serde_path_to_error*) }
} INSERT AFTER .text;
