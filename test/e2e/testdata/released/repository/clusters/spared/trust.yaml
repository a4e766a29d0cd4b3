apiVersion: v1
kind: ConfigMap
metadata:
  name: spared-trust
  namespace: released
data: {"ca-bundle.crt":"-----BEGIN CERTIFICATE-----\nMIHCMHagAwIBAgIUE9lAmpLRAyakWHagHxn349Wpa38wBQYDK2VwMAAwIhgPMjEx\nNjAxMDEwMDAwMDBaGA8yMTI2MDEwMTAwMDAwMFowADAqMAUGAytlcAMhABQi97ka\nJjGbfgJConYgVk9m9nEt8bhwoxAV4smiyRO0MAUGAytlcANBAFBmq4DH3Eq5PFw/\nMOYNN0/ccR8N/YTQUEAmgwonXeuM/3AXPIlq52+dZFVyVCyaicTgv06ulzY2Pvd3\nqh+yFQU=\n-----END CERTIFICATE-----\n"}
