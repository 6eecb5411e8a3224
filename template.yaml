AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Dunnage, a node autoscaler for one Amazon EKS cluster

Metadata:
  cfn-lint:
    config:
      ignore_checks: [W1030] # takes the empty network defaults for ids, though InVpc guards them
  AWS::CloudFormation::Interface:
    ParameterGroups:
      - Label: {default: Cluster}
        Parameters: [ClusterName]
      - Label: {default: Nodes}
        Parameters:
          - NodeRoleName
          - NodeRolePath
          - CreateInstanceProfile
          - CreateNodeAccessEntry
          - ExtraNodeRoleArns
          - CreateSpotServiceRole
          - VolumeKeyArns
          - ImageParameterArns
      - Label: {default: Private endpoint}
        Parameters: [VpcId, SubnetIds, ClusterSecurityGroupId]
      - Label: {default: Restricted accounts}
        Parameters:
          - PermissionsBoundaryArn
          - KmsKeyArn
          - CatalogInVpc
          - ProxyHost
          - ProxyPort
          - NoProxy
      - Label: {default: Operation}
        Parameters:
          - EnableWatcher
          - ReconcilerMemory
          - ReconcilerTimeout
          - AlarmTopicArn
          - PendingAlarmSeconds
          - LogRetentionDays

Parameters:
  ClusterName:
    Type: String
    Description: The EKS cluster. Its authentication mode must be API or API_AND_CONFIG_MAP.
    AllowedPattern: "[0-9A-Za-z][0-9A-Za-z_-]{0,99}"
    ConstraintDescription: must be the cluster's name, not its ARN

  NodeRoleName:
    Type: String
    Default: ""
    Description: An existing IAM role for the nodes. Leave it empty to have one made.
    AllowedPattern: "[A-Za-z0-9_+=,.@-]{0,64}"
    ConstraintDescription: must be the role's name, without its ARN or path
  NodeRolePath:
    Type: String
    Default: /
    Description: The IAM path of the node role, whether it exists or is made.
    AllowedPattern: "/([A-Za-z0-9_+=,.@-]+/)*"
    ConstraintDescription: must begin and end with a slash
  CreateInstanceProfile:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to put the node role in a new instance profile.
  CreateNodeAccessEntry:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to let the node role join the cluster. Say false if it already can.
  ExtraNodeRoleArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Further roles that node classes may name. Each must be able to join the cluster.
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9]{12}:role/[A-Za-z0-9_+=.@/-]+)?"
    ConstraintDescription: must be role ARNs, without wildcards
  CreateSpotServiceRole:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to make AWSServiceRoleForEC2Spot. This fails if the account has it.
  VolumeKeyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Customer managed KMS keys that encrypt the nodes' volumes or images.
    AllowedPattern: "(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/.+)?"
    ConstraintDescription: must be key ARNs, not aliases
  ImageParameterArns:
    Type: CommaDelimitedList
    Default: ""
    Description: SSM parameters of your own that amiSelectorTerms name. Wildcards are allowed.
    AllowedPattern: "(arn:[a-z-]+:ssm:[a-z0-9-]+:[0-9]{12}:parameter/.+)?"
    ConstraintDescription: must be parameter ARNs

  VpcId:
    Type: String
    Default: ""
    Description: The cluster's VPC, if its API endpoint is private or restricted by address.
    AllowedPattern: "(vpc-[0-9a-f]+)?"
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: With VpcId, private subnets that reach AWS's APIs through NAT or endpoints.
    AllowedPattern: "(subnet-[0-9a-f]+)?"
  ClusterSecurityGroupId:
    Type: String
    Default: ""
    Description: With VpcId, the cluster's security group. Its port 443 is opened to the functions.
    AllowedPattern: "(sg-[0-9a-f]+)?"

  PermissionsBoundaryArn:
    Type: String
    Default: ""
    Description: A managed policy to set as the permissions boundary of every role that is made.
    AllowedPattern: "(arn:[a-z-]+:iam::([0-9]{12}|aws):policy/[A-Za-z0-9_+=,.@/-]+)?"
    ConstraintDescription: must be a policy's ARN
  KmsKeyArn:
    Type: String
    Default: ""
    Description: A customer managed key for the table, logs, queue and functions' variables.
    AllowedPattern: "(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+)?"
    ConstraintDescription: must be a key's ARN, not an alias
  CatalogInVpc:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: With VpcId, whether the catalog function joins the VPC too, as the others do.
  ProxyHost:
    Type: String
    Default: ""
    Description: With VpcId, an HTTP proxy through which the functions in the VPC make their calls.
    AllowedPattern: "[A-Za-z0-9.-]*"
    ConstraintDescription: must be a host name or an IPv4 address, without a scheme or a port
  ProxyPort:
    Type: Number
    Default: 3128
    MinValue: 1
    MaxValue: 65535
    Description: With ProxyHost, the proxy's port.
  NoProxy:
    Type: String
    Default: .eks.amazonaws.com
    Description: With ProxyHost, the hosts and domains to call directly. The default is the cluster.
    AllowedPattern: "[A-Za-z0-9.,-]*"
    ConstraintDescription: must be host names or domains, separated by commas, without wildcards

  EnableWatcher:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether to react to pending pods within seconds rather than once a minute.
  ReconcilerMemory:
    Type: Number
    Default: 1769
    MinValue: 1024
    MaxValue: 10240
    Description: The reconciler's memory in MB. Lambda gives one full vCPU at 1769.
  ReconcilerTimeout:
    Type: Number
    Default: 300
    MinValue: 120
    MaxValue: 900
    Description: The reconciler's timeout in seconds. A review of 150,000 pods needs about 600.
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic that is told when an alarm starts or ends.
    AllowedPattern: "(arn:[a-z-]+:sns:[a-z0-9-]+:[0-9]{12}:[A-Za-z0-9_-]+)?"
  PendingAlarmSeconds:
    Type: Number
    Default: 900
    MinValue: 60
    Description: How long a pod may be pending before an alarm starts.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365]
    Description: How long logs are kept.

Rules:
  NetworkIsComplete:
    RuleCondition: !Not [!Equals [!Ref VpcId, ""]]
    Assertions:
      - Assert: !Not [!Contains [!Ref SubnetIds, ""]]
        AssertDescription: VpcId needs SubnetIds.
      - Assert: !Not [!Equals [!Ref ClusterSecurityGroupId, ""]]
        AssertDescription: VpcId needs ClusterSecurityGroupId.
  NetworkHasVpc:
    RuleCondition: !Equals [!Ref VpcId, ""]
    Assertions:
      - Assert: !EachMemberEquals [!Ref SubnetIds, ""]
        AssertDescription: SubnetIds needs VpcId.
      - Assert: !Equals [!Ref ClusterSecurityGroupId, ""]
        AssertDescription: ClusterSecurityGroupId needs VpcId.
      - Assert: !Equals [!Ref CatalogInVpc, "false"]
        AssertDescription: CatalogInVpc needs VpcId.
      - Assert: !Equals [!Ref ProxyHost, ""]
        AssertDescription: ProxyHost needs VpcId.
  ProxyHasHost:
    RuleCondition: !Equals [!Ref ProxyHost, ""]
    Assertions:
      - Assert: !Equals [!Ref ProxyPort, "3128"]
        AssertDescription: ProxyPort needs ProxyHost.
      - Assert: !Equals [!Ref NoProxy, .eks.amazonaws.com]
        AssertDescription: NoProxy needs ProxyHost.

Conditions:
  HasWatcher: !Equals [!Ref EnableWatcher, "true"]
  InVpc: !Not [!Equals [!Ref VpcId, ""]]
  MakesNodeRole: !Equals [!Ref NodeRoleName, ""]
  MakesInstanceProfile: !Equals [!Ref CreateInstanceProfile, "true"]
  MakesNodeAccessEntry: !Equals [!Ref CreateNodeAccessEntry, "true"]
  MakesSpotServiceRole: !Equals [!Ref CreateSpotServiceRole, "true"]
  HasExtraNodeRoles: !Not [!Equals [!Join ["", !Ref ExtraNodeRoleArns], ""]]
  HasVolumeKeys: !Not [!Equals [!Join ["", !Ref VolumeKeyArns], ""]]
  HasImageParameters: !Not [!Equals [!Join ["", !Ref ImageParameterArns], ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasProxy: !Not [!Equals [!Ref ProxyHost, ""]]
  HasCatalogInVpc: !And [!Condition InVpc, !Equals [!Ref CatalogInVpc, "true"]]
  HasCatalogProxy: !And [!Condition HasCatalogInVpc, !Condition HasProxy]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [arm64]
    Handler: app.handler
    Layers: [!Ref CoreLayer]
    KmsKeyArn: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
    Environment:
      Variables:
        DUNNAGE_CLUSTER: !Ref ClusterName
        DUNNAGE_TABLE: !Ref Ledger
        NO_PROXY: !If [HasProxy, !Ref NoProxy, !Ref AWS::NoValue]

Resources:
  # ---- State and code ---------------------------------------------------------------------------

  Ledger:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      # A fixed name refuses a second stack, which would run the same nodes from another ledger.
      TableName: !Sub dunnage-${ClusterName}
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: kind, AttributeType: S}
        - {AttributeName: id, AttributeType: S}
      KeySchema:
        - {AttributeName: kind, KeyType: HASH}
        - {AttributeName: id, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If
        - HasKey
        - {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}
        - !Ref AWS::NoValue

  KeyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKey
    Properties:
      Description: Lets the table, the logs and the queue use their key for the functions
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: UseTheKeyThroughServices
            Effect: Allow
            Action:
              - kms:Decrypt
              - kms:DescribeKey
              - kms:Encrypt
              - kms:GenerateDataKey
              - kms:GenerateDataKeyWithoutPlaintext
              - kms:ReEncryptFrom
              - kms:ReEncryptTo
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService:
                  - !Sub dynamodb.${AWS::Region}.amazonaws.com
                  - !Sub logs.${AWS::Region}.amazonaws.com
                  - !Sub sqs.${AWS::Region}.amazonaws.com

  CoreLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata: {BuildMethod: makefile, BuildArchitecture: arm64}
    Properties:
      LayerName: !Sub dunnage-${ClusterName}
      Description: The dunnage package and its dependencies
      ContentUri: layers/core
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [arm64]
      RetentionPolicy: Delete

  # ---- The reconciler: the only function that launches or terminates ----------------------------

  Reconciler:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Launches, registers, drains and terminates nodes
      CodeUri: functions/reconciler
      MemorySize: !Ref ReconcilerMemory
      Timeout: !Ref ReconcilerTimeout
      Role: !GetAtt ReconcilerRole.Arn
      LoggingConfig: {LogGroup: !Ref ReconcilerLogs}
      Environment:
        Variables:
          OPENBLAS_NUM_THREADS: "1"
          HTTPS_PROXY: !If [HasProxy, !Sub "http://${ProxyHost}:${ProxyPort}", !Ref AWS::NoValue]
      VpcConfig: !If
        - InVpc
        - {SecurityGroupIds: [!Ref FunctionSecurityGroup], SubnetIds: !Ref SubnetIds}
        - !Ref AWS::NoValue
      # The next tick does all that a late or failed one would have done.
      EventInvokeConfig: {MaximumEventAgeInSeconds: 60, MaximumRetryAttempts: 0}
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            RetryPolicy: {MaximumEventAgeInSeconds: 60, MaximumRetryAttempts: 0}

  ReconcilerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /dunnage/${ClusterName}/reconciler
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ReconcilerAccess:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt ReconcilerRole.Arn
      Type: STANDARD
      KubernetesGroups: ["dunnage:reconciler"]

  ReconcilerRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns:
        - !Ref CatalogPolicy # it fetches the catalog itself when there is none yet
        - !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
        - !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: reconcile
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt ReconcilerLogs.Arn
              - Sid: KeepTheLedger
                Effect: Allow
                Action:
                  - dynamodb:ConditionCheckItem
                  - dynamodb:DeleteItem
                  - dynamodb:GetItem
                  - dynamodb:PutItem
                  - dynamodb:Query
                  - dynamodb:UpdateItem
                Resource: !GetAtt Ledger.Arn
              - Sid: FindTheCluster
                Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
              - Sid: Discover
                Effect: Allow
                Action:
                  - ec2:DescribeAddresses
                  - ec2:DescribeCapacityReservations
                  - ec2:DescribeImages
                  - ec2:DescribeInstances
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribePlacementGroups
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSubnets
                Resource: "*" # these actions take no narrower resource
                Condition:
                  StringEquals: {"aws:RequestedRegion": !Ref AWS::Region}
              - Sid: FindPublishedImages
                Effect: Allow
                Action: ssm:GetParameters
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
              - !If
                - HasImageParameters
                - Sid: FindOwnImages
                  Effect: Allow
                  Action: ssm:GetParameters
                  Resource: !Ref ImageParameterArns
                - !Ref AWS::NoValue
              - Sid: LaunchWith
                Effect: Allow
                Action: ["ec2:CreateFleet", "ec2:RunInstances"]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::image/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}::snapshot/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:placement-group/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
              - Sid: CreateOnlyWithOurTag
                Effect: Allow
                Action: ["ec2:CreateFleet", "ec2:RunInstances"]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:fleet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
                Condition:
                  StringEquals: {"aws:RequestTag/dunnage:cluster": !Ref ClusterName}
              - Sid: CreateTemplatesOnlyWithOurTag
                Effect: Allow
                Action: ec2:CreateLaunchTemplate
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*
                Condition:
                  StringEquals: {"aws:RequestTag/dunnage:cluster": !Ref ClusterName}
              # Were it allowed to tag later, the role could make any instance ours and end it.
              - Sid: TagOnlyAtCreation
                Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:*/*
                Condition:
                  StringEquals:
                    ec2:CreateAction: [CreateFleet, CreateLaunchTemplate, RunInstances]
              - Sid: TouchOnlyWhatHasOurTag
                Effect: Allow
                Action:
                  - ec2:AssociateAddress
                  - ec2:CreateFleet
                  - ec2:DeleteLaunchTemplate
                  - ec2:RunInstances
                  - ec2:TerminateInstances
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:launch-template/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
                Condition:
                  StringEquals: {"aws:ResourceTag/dunnage:cluster": !Ref ClusterName}
              - Sid: UseElasticAddresses
                Effect: Allow
                Action: ec2:AssociateAddress
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:elastic-ip/*
              - Sid: PassTheNodeRole
                Effect: Allow
                Action: iam:PassRole
                Resource: !If
                  - MakesNodeRole
                  - !GetAtt NodeRole.Arn
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${NodeRolePath}${NodeRoleName}
                Condition:
                  StringEquals: {"iam:PassedToService": [ec2.amazonaws.com, ec2.amazonaws.com.cn]}
              - !If
                - HasExtraNodeRoles
                - Sid: PassTheExtraNodeRoles
                  Effect: Allow
                  Action: iam:PassRole
                  Resource: !Ref ExtraNodeRoleArns
                  Condition:
                    StringEquals: {"iam:PassedToService": [ec2.amazonaws.com, ec2.amazonaws.com.cn]}
                - !Ref AWS::NoValue
              - !If
                - HasVolumeKeys
                - Sid: EncryptVolumes
                  Effect: Allow
                  Action:
                    - kms:CreateGrant
                    - kms:Decrypt
                    - kms:DescribeKey
                    - kms:GenerateDataKeyWithoutPlaintext
                    - kms:ReEncryptFrom
                    - kms:ReEncryptTo
                  Resource: !Ref VolumeKeyArns
                  Condition:
                    StringEquals: {"kms:ViaService": !Sub "ec2.${AWS::Region}.amazonaws.com"}
                - !Ref AWS::NoValue

  # ---- The watcher: wakes the reconciler between ticks ------------------------------------------

  Watcher:
    Type: AWS::Serverless::Function
    Condition: HasWatcher
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Watches for unschedulable pods and joined nodes
      CodeUri: functions/watcher
      MemorySize: 256
      Timeout: 70
      Role: !GetAtt WatcherRole.Arn
      LoggingConfig: {LogGroup: !Ref WatcherLogs}
      Environment:
        Variables:
          DUNNAGE_RECONCILER: !Ref Reconciler
          HTTPS_PROXY: !If [HasProxy, !Sub "http://${ProxyHost}:${ProxyPort}", !Ref AWS::NoValue]
      VpcConfig: !If
        - InVpc
        - {SecurityGroupIds: [!Ref FunctionSecurityGroup], SubnetIds: !Ref SubnetIds}
        - !Ref AWS::NoValue
      EventInvokeConfig: {MaximumEventAgeInSeconds: 60, MaximumRetryAttempts: 0}
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            RetryPolicy: {MaximumEventAgeInSeconds: 60, MaximumRetryAttempts: 0}

  WatcherLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasWatcher
    Properties:
      LogGroupName: !Sub /dunnage/${ClusterName}/watcher
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  WatcherAccess:
    Type: AWS::EKS::AccessEntry
    Condition: HasWatcher
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt WatcherRole.Arn
      Type: STANDARD
      KubernetesGroups: ["dunnage:watcher"]

  WatcherRole:
    Type: AWS::IAM::Role
    Condition: HasWatcher
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns:
        - !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
        - !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: watch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt WatcherLogs.Arn
              - Sid: FindTheCluster
                Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
              - Sid: WakeTheReconciler
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt Reconciler.Arn

  # ---- Interruptions: EC2's events carry no tags, so it hears of every instance in the region ---

  Interruption:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Records notices about instances, and starts the drain for a spot warning
      CodeUri: functions/interruption
      MemorySize: 1024
      Timeout: 120
      Role: !GetAtt InterruptionRole.Arn
      LoggingConfig: {LogGroup: !Ref InterruptionLogs}
      Environment:
        Variables:
          DUNNAGE_RECONCILER: !Ref Reconciler
          HTTPS_PROXY: !If [HasProxy, !Sub "http://${ProxyHost}:${ProxyPort}", !Ref AWS::NoValue]
      VpcConfig: !If
        - InVpc
        - {SecurityGroupIds: [!Ref FunctionSecurityGroup], SubnetIds: !Ref SubnetIds}
        - !Ref AWS::NoValue
      # Unlike a tick, a notice comes once: it is retried, and kept if it still fails.
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 3600
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt DeadLetters.Arn}
      Events:
        Spot:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type:
                - EC2 Spot Instance Interruption Warning
                - EC2 Capacity Reservation Instance Interruption Warning
                - EC2 Instance Rebalance Recommendation
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
        State:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Instance State-change Notification]
              detail:
                state: [stopping, stopped, shutting-down, terminated]
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}
        Health:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.health]
              detail-type: [AWS Health Event]
              detail:
                service: [EC2]
                eventTypeCategory: [scheduledChange]
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  InterruptionLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /dunnage/${ClusterName}/interruption
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  InterruptionAccess:
    Type: AWS::EKS::AccessEntry
    Properties:
      ClusterName: !Ref ClusterName
      PrincipalArn: !GetAtt InterruptionRole.Arn
      Type: STANDARD
      KubernetesGroups: ["dunnage:interruption"]

  InterruptionRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns:
        - !If [InVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
        - !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: record-notices
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt InterruptionLogs.Arn
              - Sid: FindNodes
                Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Ledger.Arn
                Condition:
                  ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [instance, node]}
              - Sid: ReadTheMode
                Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Ledger.Arn
                Condition:
                  ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [config, control]}
              - Sid: FindTheCluster
                Effect: Allow
                Action: eks:DescribeCluster
                Resource: !Sub arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
              - Sid: MarkNodes
                Effect: Allow
                Action: dynamodb:PutItem
                Resource: !GetAtt Ledger.Arn
                Condition:
                  ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [node]}
              - Sid: WakeTheReconciler
                Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt Reconciler.Arn
              - Sid: KeepFailedNotices
                Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetters.Arn

  DeadLetters:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600 # 14 days
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: KeepUndeliveredNotices
            Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: # the rules that SAM makes of the function's events
                  - !GetAtt InterruptionSpot.Arn
                  - !GetAtt InterruptionState.Arn
                  - !GetAtt InterruptionHealth.Arn
          - Sid: RequireTls
            Effect: Deny
            Principal: "*"
            Action: sqs:*
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              Bool: {"aws:SecureTransport": "false"}

  # ---- The catalog ------------------------------------------------------------------------------

  Catalog:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: makefile}
    Properties:
      Description: Refreshes instance types, offerings and prices
      CodeUri: functions/catalog
      MemorySize: 1024
      Timeout: 300
      Role: !GetAtt CatalogRole.Arn
      LoggingConfig: {LogGroup: !Ref CatalogLogs}
      Environment:
        Variables: # outside the VPC, the proxy is out of reach
          HTTPS_PROXY:
            !If [HasCatalogProxy, !Sub "http://${ProxyHost}:${ProxyPort}", !Ref AWS::NoValue]
      VpcConfig: !If
        - HasCatalogInVpc
        - {SecurityGroupIds: [!Ref FunctionSecurityGroup], SubnetIds: !Ref SubnetIds}
        - !Ref AWS::NoValue
      EventInvokeConfig: {MaximumEventAgeInSeconds: 900, MaximumRetryAttempts: 2}
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(3 hours)
            RetryPolicy: {MaximumEventAgeInSeconds: 900}

  CatalogLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /dunnage/${ClusterName}/catalog
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  CatalogRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}
      ManagedPolicyArns:
        - !Ref CatalogPolicy
        - !If [HasCatalogInVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
        - !If [HasKey, !Ref KeyPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: store-the-catalog
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: WriteLogs
                Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt CatalogLogs.Arn
              - Sid: KeepOnlyTheCatalog
                Effect: Allow
                Action: ["dynamodb:GetItem", "dynamodb:PutItem"]
                Resource: !GetAtt Ledger.Arn
                Condition:
                  ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [catalog]}

  CatalogPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Reads instance types, offerings and prices
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadOfferings
            Effect: Allow
            Action:
              - ec2:DescribeAvailabilityZones
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeSpotPriceHistory
            Resource: "*"
            Condition:
              StringEquals: {"aws:RequestedRegion": !Ref AWS::Region}
          - Sid: ReadPrices
            Effect: Allow
            Action: pricing:GetProducts
            Resource: "*"

  # ---- Nodes ------------------------------------------------------------------------------------

  NodeRole:
    Type: AWS::IAM::Role
    Condition: MakesNodeRole
    # Nodes outlive the stack, and lose the cluster without their role, profile and access entry.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Path: !Ref NodeRolePath
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRole
            Principal: {Service: !Sub "ec2.${AWS::URLSuffix}"}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonSSMManagedInstanceCore

  NodeInstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Condition: MakesInstanceProfile
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Path: /dunnage/
      Roles: [!If [MakesNodeRole, !Ref NodeRole, !Ref NodeRoleName]]

  NodeAccess:
    Type: AWS::EKS::AccessEntry
    Condition: MakesNodeAccessEntry
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      ClusterName: !Ref ClusterName
      Type: EC2_LINUX
      PrincipalArn: !If
        - MakesNodeRole
        - !GetAtt NodeRole.Arn
        - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${NodeRolePath}${NodeRoleName}

  SpotServiceRole:
    Type: AWS::IAM::ServiceLinkedRole
    Condition: MakesSpotServiceRole
    DeletionPolicy: RetainExceptOnCreate # the whole account comes to rely on it
    UpdateReplacePolicy: Retain
    Properties:
      AWSServiceName: spot.amazonaws.com

  # ---- Reaching a private endpoint --------------------------------------------------------------

  FunctionSecurityGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: InVpc
    Properties:
      GroupDescription: Dunnage functions that call Kubernetes
      VpcId: !Ref VpcId
      SecurityGroupEgress:
        - Description: The Kubernetes and AWS APIs
          IpProtocol: tcp
          FromPort: 443
          ToPort: 443
          CidrIp: 0.0.0.0/0
        - !If
          - HasProxy
          - Description: The proxy
            IpProtocol: tcp
            FromPort: !Ref ProxyPort
            ToPort: !Ref ProxyPort
            CidrIp: 0.0.0.0/0
          - !Ref AWS::NoValue

  ClusterIngress:
    Type: AWS::EC2::SecurityGroupIngress
    Condition: InVpc
    Properties:
      Description: Dunnage functions
      GroupId: !Ref ClusterSecurityGroupId
      SourceSecurityGroupId: !Ref FunctionSecurityGroup
      IpProtocol: tcp
      FromPort: 443
      ToPort: 443

  VpcPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: InVpc
    Properties:
      Description: Lets Lambda, but not the functions' code, manage network interfaces
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: AttachToTheVpc
            Effect: Allow
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
          # Only calls from a function's own code carry this key.
          - Sid: NotFromCode
            Effect: Deny
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"
            Condition:
              ArnLike: {"lambda:SourceFunctionArn": !Sub "arn:${AWS::Partition}:lambda:*:*:function:*"}

  # ---- Alarms and the dashboard -----------------------------------------------------------------

  NoPassAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: No pass has succeeded for ten minutes. Run dunnage doctor.
      Namespace: Dunnage
      MetricName: Passes
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Sum
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      Period: 60
      EvaluationPeriods: 10
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  PodsPendingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A pod has been pending for long. Run dunnage explain on it.
      Namespace: Dunnage
      MetricName: OldestPendingSeconds
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref PendingAlarmSeconds
      Period: 60
      EvaluationPeriods: 3
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  CapReachedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A cap has kept pods pending for five minutes. Run dunnage status.
      Namespace: Dunnage
      MetricName: CappedPods
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  OpenBreakerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A node class's launches keep failing and are held back. Run dunnage status.
      Namespace: Dunnage
      MetricName: OpenBreakers
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  # These two look back further than from one trial node to the next, so that they do not flap.
  DeliveryFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A new node did not take its pods. Run dunnage status for the cause.
      Namespace: Dunnage
      MetricName: DeliveryFailures
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 4
      DatapointsToAlarm: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  BackingOffAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: New nodes keep failing some pods, which get only trials. Run dunnage status.
      Namespace: Dunnage
      MetricName: BackedOffPods
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 4
      DatapointsToAlarm: 1
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  ImpairedZoneAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A zone is impaired, and launches avoid it. Run dunnage status.
      Namespace: Dunnage
      MetricName: ImpairedZones
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      EvaluationPeriods: 2
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  SetAsideAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An object, a row or a drain cannot be handled. Run dunnage status.
      Namespace: Dunnage
      MetricName: SetAside
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  StuckDrainAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A drain is making no progress. Run dunnage explain on the node.
      Namespace: Dunnage
      MetricName: StuckDrains
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  LedgerDriftAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The ledger has been off for ten minutes. Run dunnage ledger.
      Namespace: Dunnage
      MetricName: LedgerDrift
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      EvaluationPeriods: 10
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  WatcherDownAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: HasWatcher
    Properties:
      AlarmDescription: The watcher is not working, so pods wait longer for nodes. Read its log.
      Namespace: Dunnage
      MetricName: WatchedSeconds
      Dimensions: [{Name: service, Value: watcher}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: LessThanThreshold
      Threshold: 10
      Period: 60
      EvaluationPeriods: 15
      TreatMissingData: breaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  StaleCatalogAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Prices have not been refreshed for a day. Read the catalog function's log.
      Namespace: Dunnage
      MetricName: CatalogAgeSeconds
      Dimensions: [{Name: service, Value: reconciler}, {Name: cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 86400
      Period: 60
      EvaluationPeriods: 5
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An interruption notice was not handled. It is in the dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      EvaluationPeriods: 1
      TreatMissingData: ignore
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]
      OKActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub dunnage-${ClusterName}-${AWS::Region}
      DashboardBody: !Sub
        - |
          {"widgets": [
            {"type": "alarm", "width": 24, "height": 3, "properties": {
              "title": "Alarms",
              "alarms": ["${NoPassAlarm.Arn}", "${PodsPendingAlarm.Arn}", "${CapReachedAlarm.Arn}",
                "${OpenBreakerAlarm.Arn}", "${StuckDrainAlarm.Arn}", "${LedgerDriftAlarm.Arn}",
                "${DeliveryFailedAlarm.Arn}", "${BackingOffAlarm.Arn}", "${ImpairedZoneAlarm.Arn}",
                "${SetAsideAlarm.Arn}", "${StaleCatalogAlarm.Arn}", "${DeadLettersAlarm.Arn}"${OptionalAlarm}]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Nodes", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "Nodes", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Dollars an hour", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "HourlyCost", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Launches, removals and failed deliveries", "region": "${AWS::Region}", "stat": "Sum", "period": 60,
              "metrics": [
                ["Dunnage", "Launched", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "Removed", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "DeliveryFailures", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Pending pods", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "PendingPods", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "CappedPods", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "BackedOffPods", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Longest wait, seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "OldestPendingSeconds", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Trouble", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "OpenBreakers", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "StuckDrains", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "LedgerDrift", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "ImpairedZones", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "SetAside", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Passes", "region": "${AWS::Region}", "stat": "Sum", "period": 60,
              "metrics": [
                ["Dunnage", "Passes", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Reconciler, milliseconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["AWS/Lambda", "Duration", "FunctionName", "${Reconciler}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Errors", "region": "${AWS::Region}", "stat": "Sum", "period": 60,
              "metrics": [
                ["AWS/Lambda", "Errors", "FunctionName", "${Reconciler}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Interruption}"],
                ["AWS/Lambda", "Errors", "FunctionName", "${Catalog}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Fullest cap, percent", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "FullestCapPercent", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Pending to Ready, seconds", "region": "${AWS::Region}", "stat": "p50", "period": 300,
              "metrics": [
                ["Dunnage", "PendingToReadySeconds", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "PendingToReadySeconds", "service", "reconciler", "cluster", "${ClusterName}", {"stat": "p95"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Interruptions and capacity errors", "region": "${AWS::Region}", "stat": "Sum", "period": 60,
              "metrics": [
                ["Dunnage", "Interruptions", "service", "interruption", "cluster", "${ClusterName}"],
                ["Dunnage", "CapacityErrors", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "NotReady and drifted nodes", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "NotReadyNodes", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "DriftedNodes", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Paused pools", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "PausedLaunchPools", "service", "reconciler", "cluster", "${ClusterName}"],
                ["Dunnage", "PausedRemovalPools", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {
              "title": "Age of the catalog, seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
              "metrics": [
                ["Dunnage", "CatalogAgeSeconds", "service", "reconciler", "cluster", "${ClusterName}"]]}},
            ${OptionalWidget}
            {"type": "log", "width": 12, "height": 6, "properties": {
              "title": "Use of each cap", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReconcilerLogs}' | filter message = 'Cap' | stats latest(facts.used) as in_use, latest(facts.limit) as allowed, max(facts.percent) as peak_percent by facts.cap | sort peak_percent desc"}},
            {"type": "log", "width": 12, "height": 6, "properties": {
              "title": "Pools", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReconcilerLogs}' | filter message = 'Pool' | stats latest(facts.nodes) as nodes, latest(facts.hourly_cost) as hourly_cost, latest(facts.not_ready) as not_ready, latest(facts.drifted) as drifted, latest(facts.launches_paused) as launches_paused, latest(facts.removals_paused) as removals_paused by facts.pool"}},
            {"type": "log", "width": 12, "height": 6, "properties": {
              "title": "Removals by reason", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReconcilerLogs}' | filter message = 'Freed a slot' | stats count(*) as nodes by facts.reason, facts.pool | sort nodes desc"}},
            {"type": "log", "width": 12, "height": 6, "properties": {
              "title": "Interruptions by reason", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${InterruptionLogs}' | filter message = 'Interruption' | stats count(*) as notices by facts.reason, facts.pool, facts.instance_type, facts.zone | sort notices desc"}},
            {"type": "log", "width": 12, "height": 6, "properties": {
              "title": "Capacity errors and other refusals, by code", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReconcilerLogs}' | filter message = 'Fleet refused' | stats count(*) as requests by facts.code, facts.pool, facts.zone, facts.capacity_type | sort requests desc"}},
            {"type": "log", "width": 12, "height": 6, "properties": {
              "title": "Pending to Ready by pool, seconds", "region": "${AWS::Region}", "view": "table",
              "query": "SOURCE '${ReconcilerLogs}' | filter message = 'Ready' and facts.seconds >= 0 | stats count(*) as nodes, pct(facts.seconds, 50) as p50, pct(facts.seconds, 95) as p95 by facts.pool"}}
          ]}
        - OptionalAlarm: !If [HasWatcher, !Sub ', "${WatcherDownAlarm.Arn}"', ""]
          OptionalWidget: !If
            - HasWatcher
            - !Sub |
              {"type": "metric", "width": 8, "height": 6, "properties": {
                "title": "Watcher, seconds watched of each 60", "region": "${AWS::Region}", "stat": "Maximum", "period": 60,
                "metrics": [
                  ["Dunnage", "WatchedSeconds", "service", "watcher", "cluster", "${ClusterName}"]]}},
            - ""

  # ---- Saved log queries: the detail that would cost much as metrics ----------------------------

  CapsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub dunnage/${ClusterName}/caps
      LogGroupNames: [!Ref ReconcilerLogs]
      QueryString: |-
        filter message = 'Cap'
        | stats latest(facts.used) as in_use, latest(facts.limit) as allowed,
        max(facts.percent) as peak_percent by facts.cap
        | sort peak_percent desc

  PoolsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub dunnage/${ClusterName}/pools
      LogGroupNames: [!Ref ReconcilerLogs]
      QueryString: |-
        filter message = 'Pool'
        | stats latest(facts.nodes) as nodes, latest(facts.hourly_cost) as hourly_cost,
        latest(facts.not_ready) as not_ready, latest(facts.drifted) as drifted,
        latest(facts.launches_paused) as launches_paused,
        latest(facts.removals_paused) as removals_paused by facts.pool

  RemovalsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub dunnage/${ClusterName}/removals
      LogGroupNames: [!Ref ReconcilerLogs]
      QueryString: |-
        filter message = 'Freed a slot'
        | stats count(*) as nodes by facts.reason, facts.pool
        | sort nodes desc

  InterruptionsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub dunnage/${ClusterName}/interruptions
      LogGroupNames: [!Ref InterruptionLogs]
      QueryString: |-
        filter message = 'Interruption'
        | stats count(*) as notices by facts.reason, facts.pool, facts.instance_type, facts.zone
        | sort notices desc

  RefusalsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub dunnage/${ClusterName}/refused-launches
      LogGroupNames: [!Ref ReconcilerLogs]
      QueryString: |-
        filter message = 'Fleet refused'
        | stats count(*) as requests by facts.code, facts.pool, facts.zone, facts.capacity_type
        | sort requests desc

  WaitsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub dunnage/${ClusterName}/pending-to-ready
      LogGroupNames: [!Ref ReconcilerLogs]
      QueryString: |-
        filter message = 'Ready' and facts.seconds >= 0
        | stats count(*) as nodes, pct(facts.seconds, 50) as p50, pct(facts.seconds, 95) as p95 by
        facts.pool

  ProblemsQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub dunnage/${ClusterName}/problems
      LogGroupNames: [!Ref ReconcilerLogs]
      QueryString: |-
        filter message = 'Problem'
        | stats count(*) as passes by facts.problem
        | sort passes desc

  LaunchesQuery:
    Type: AWS::Logs::QueryDefinition
    Properties:
      Name: !Sub dunnage/${ClusterName}/launches
      LogGroupNames: [!Ref ReconcilerLogs]
      QueryString: |-
        filter message = 'Launched'
        | fields @timestamp, facts.pool, facts.instance, facts.instance_type, facts.zone,
        facts.why
        | sort @timestamp desc

  WatcherQuery:
    Type: AWS::Logs::QueryDefinition
    Condition: HasWatcher
    Properties:
      Name: !Sub dunnage/${ClusterName}/watcher
      LogGroupNames: [!Ref WatcherLogs]
      QueryString: |-
        filter level = 'WARNING'
        | stats count(*) as times by message, facts.error
        | sort times desc

Outputs:
  ClusterName:
    Description: The cluster that this stack scales
    Value: !Ref ClusterName
  TableName:
    Description: The ledger, which also holds the configuration
    Value: !Ref Ledger
  ReconcilerFunction:
    Value: !Ref Reconciler
  WatcherFunction:
    Condition: HasWatcher
    Value: !Ref Watcher
  InterruptionFunction:
    Value: !Ref Interruption
  CatalogFunction:
    Value: !Ref Catalog
  ReconcilerRoleArn:
    Value: !GetAtt ReconcilerRole.Arn
  WatcherRoleArn:
    Condition: HasWatcher
    Value: !GetAtt WatcherRole.Arn
  InterruptionRoleArn:
    Value: !GetAtt InterruptionRole.Arn
  NodeRoleName:
    Description: What to write as an EC2NodeClass's role
    Value: !If [MakesNodeRole, !Ref NodeRole, !Ref NodeRoleName]
  NodeInstanceProfileName:
    Condition: MakesInstanceProfile
    Value: !Ref NodeInstanceProfile
  PassableRoleArns:
    Description: The roles that nodes may be launched with, separated by commas
    Value: !Join
      - ","
      - - !If
          - MakesNodeRole
          - !GetAtt NodeRole.Arn
          - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${NodeRolePath}${NodeRoleName}
        - !If [HasExtraNodeRoles, !Join [",", !Ref ExtraNodeRoleArns], !Ref AWS::NoValue]
  FunctionSecurityGroupId:
    Condition: InVpc
    Description: Allow port 443 from this group on your VPC endpoints
    Value: !Ref FunctionSecurityGroup
  DeadLetterQueueUrl:
    Value: !Ref DeadLetters
  DashboardName:
    Value: !Ref Dashboard
