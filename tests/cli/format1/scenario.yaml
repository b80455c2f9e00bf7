format: 1
cluster: cluster.yaml
profile: profile.json
gpus: 16
heads: 32
tokens: 64K
