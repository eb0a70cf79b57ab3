__hermes_gateway_unit: "hermes-stacks-{{ hermes_gateway_name }}.service"
__hermes_gateway_file: "/etc/systemd/system/{{ __hermes_gateway_unit }}"
