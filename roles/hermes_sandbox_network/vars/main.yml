__hermes_sandbox_network_needs:
  - {name: nftables, test: command -v nft, Debian: [nftables], RedHat: [nftables]}
  - {name: slirp4netns, test: command -v slirp4netns, Debian: [slirp4netns], RedHat: [slirp4netns]}
