hermes_firewall_proxy: {}
hermes_firewall_direct: []
hermes_firewall_own_ports: []
hermes_firewall_refused: []
hermes_firewall_named: []
hermes_firewall_loopback_ports: []
hermes_firewall_hostname: ""
hermes_firewall_port: 22
